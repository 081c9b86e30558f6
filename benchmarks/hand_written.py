"""A study as a user would script it with Ray Tune. study.py times it against Actune.

python benchmarks/hand_written.py {tutorial,careful} STUDY.json

`tutorial` has Tune's defaults and a DataLoader with per-image transforms. `careful` has warm actors, decoded
tensors, batched augmentation and channels-last. Both use the plain formulas, and Actune's model definitions.
"""

import functools
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from plain_formulas import with_plain

from actune.models import MODELS
from service.dispatch.dashboard import leave_out_usage_reports

EVALUATION_BATCH = 256
UPDATE_SCALES = {"fractional_softplus": 10, "fractional_tanh": 10, "gated": 100}  # Actune's defaults
LOADER_WORKERS = 0  # a CPU trial has one core


def read(path):
    """Each split's examples and labels, and the training split's mean and spread."""
    with np.load(path) as arrays:
        splits = {name: (arrays[f"x_{name}"], arrays[f"y_{name}"]) for name in ("train", "val", "test")}
        return splits, arrays["mean"], arrays["std"]


def scaled(x, mean, std):
    """Tokens have no mean, and stay as they are."""
    return torch.tensor((x - mean) / std).float() if len(mean) else torch.tensor(x).long()


class Images(torch.utils.data.Dataset):
    """As torchvision's CIFAR10 class serves them."""

    def __init__(self, images, labels, transform):
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        from PIL import Image

        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


def loader_batches(path, batch_size):
    splits, mean, std = read(path)
    sets = {}
    for name, (x, y) in splits.items():
        if x.ndim == 4:
            from torchvision import transforms

            steps = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()] * (name == "train")
            steps += [transforms.ToTensor(), transforms.Normalize(mean / 255, std / 255)]
            sets[name] = Images(x, y, transforms.Compose(steps))
        else:
            sets[name] = torch.utils.data.TensorDataset(scaled(x, mean, std), torch.tensor(y))

    def batches(name):
        train = name == "train"
        return torch.utils.data.DataLoader(
            sets[name],
            batch_size if train else EVALUATION_BATCH,
            shuffle=train,
            drop_last=train,
            num_workers=LOADER_WORKERS,
        )

    return batches, len(sets["train"]) // batch_size


@functools.cache
def decoded(path):
    splits, mean, std = read(path)
    return {name: (scaled(x, mean, std), torch.tensor(y)) for name, (x, y) in splits.items()}


def crop_and_flip(images):
    count, side = images.shape[:2]
    padded, across = F.pad(images, (0, 0, 4, 4, 4, 4)), torch.arange(side)
    rows = torch.randint(9, (count, 1)) + across
    columns = torch.randint(9, (count, 1)) + torch.where(torch.rand(count, 1) < 0.5, across.flip(0), across)
    return padded[torch.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]


def tensor_batches(path, batch_size):
    splits = decoded(path)
    steps = len(splits["train"][1]) // batch_size

    def batches(name):
        x, y = splits[name]
        train = name == "train"
        chosen = (
            torch.randperm(len(y)).split(batch_size)[:steps] if train else torch.arange(len(y)).split(EVALUATION_BATCH)
        )
        for indices in chosen:
            batch = x[indices]
            if batch.dim() == 4:
                batch = (crop_and_flip(batch) if train else batch).permute(0, 3, 1, 2)
            yield batch, y[indices]

    return batches, steps


def loss_of(outputs, y):
    return F.mse_loss(outputs, y) if y.is_floating_point() else F.cross_entropy(outputs.flatten(0, -2), y.flatten())


@torch.no_grad()
def score(model, batches, device):
    """A classifier's accuracy, or else the loss."""
    model.eval()
    total, count = 0, 0
    for x, y in batches:
        outputs, y = model(x.to(device)), y.to(device)
        total += (outputs.argmax(1) == y).sum() if y.dim() == 1 else loss_of(outputs, y) * len(y)
        count += len(y)
    return float(total / count)


def optimizer_for(model, activation, training):
    shapes = [p for name, p in model.named_parameters() if name.endswith(("order", "gates"))]
    weights = [p for name, p in model.named_parameters() if not name.endswith(("order", "gates"))]
    groups = [
        {"params": weights, "lr": training["lr"], "weight_decay": training["weight_decay"]},
        {"params": shapes, "lr": training["lr"] * UPDATE_SCALES.get(activation, 1), "weight_decay": 0},
    ]
    if training["optimizer"] == "adamw":
        return torch.optim.AdamW(groups, fused=True)
    return torch.optim.SGD(groups, momentum=0.9, nesterov=True)


def train(study, careful, arm, seed, device="cpu"):
    """Yields the scores after each epoch. With `steps`, an epoch is its share of those."""
    training, (activation, placement) = study["training"], arm
    batches, steps = (tensor_batches if careful else loader_batches)(study["dataset"]["path"], training["batch_size"])
    steps = training["steps"] // training["epochs"] if training["steps"] else steps
    example = next(iter(batches("val")))[0][:1]
    torch.manual_seed(seed)
    model = MODELS.build(study["model"], tuple(example.shape[1:]), study["outputs"])
    model = (with_plain(model, activation, placement, example) if activation else model).to(device)
    if careful and example.dim() == 4:
        model = model.to(memory_format=torch.channels_last)
    optimizer = optimizer_for(model, activation, training)
    orders = [p for name, p in model.named_parameters() if name.endswith("order")]
    peaks = [group["lr"] for group in optimizer.param_groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, peaks, training["epochs"] * steps, cycle_momentum=False)
    endless = itertools.chain.from_iterable(map(batches, itertools.repeat("train")))
    for epoch in range(1, training["epochs"] + 1):
        model.train()
        for x, y in itertools.islice(endless, steps):
            optimizer.zero_grad()
            loss_of(model(x.to(device)), y.to(device)).backward()
            if training["gradient_clip"]:
                torch.nn.utils.clip_grad_norm_(model.parameters(), training["gradient_clip"])
            optimizer.step()
            schedule.step()
            for order in orders:
                order.data.clamp_(0, 2 if activation == "fractional_softplus" else 1)
        splits = ["val", "test"] if epoch == training["epochs"] else ["val"]
        yield {name: score(model, batches(name), device) for name in splits}


def trial(config, study, careful):
    import hand_written  # by name, so that a warm actor keeps its decoded data
    from ray import tune

    activation, placement, lr = config["run"]
    study = study | {"training": study["training"] | {"lr": lr}}
    for scores in hand_written.train(study, careful, (activation, placement), config["seed"]):
        tune.report(scores)


def main(style, path):
    """If the study lists `rates`, each arm first tries them all, and keeps the most accurate."""
    import ray
    from ray import tune

    study, careful = json.loads(Path(path).read_text()), style == "careful"
    arms = [(None, None), *((a, p) for a in study["activations"] for p in study["placements"])]

    def results_of(runs, seeds):
        return tune.Tuner(
            functools.partial(trial, study=study, careful=careful),
            param_space={"run": tune.grid_search(runs), "seed": tune.grid_search(seeds)},
            tune_config=tune.TuneConfig(reuse_actors=careful),
            run_config=tune.RunConfig(storage_path=str(Path(path).parent / style)),
        ).fit()

    leave_out_usage_reports()
    ray.init(address="local")
    rates = dict.fromkeys(arms, study["training"]["lr"])
    if "rates" in study:
        tried = results_of([(*arm, lr) for arm in arms for lr in study["rates"]], [0])
        for result in sorted(tried, key=lambda result: result.metrics["val"]):
            rates[tuple(result.config["run"][:2])] = result.config["run"][2]
    scores = {}
    for result in results_of([(*arm, lr) for arm, lr in rates.items()], range(1, study["seeds"] + 1)):
        activation, placement, _ = result.config["run"]
        scores.setdefault(f"{activation}@{placement}" if activation else "baseline", []).append(result.metrics["test"])
    Path(path).with_name(f"{style}.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
