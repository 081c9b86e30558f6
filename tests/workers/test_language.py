import gzip
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from runs import finish, start
from torch import nn

import actune
from actune import network, saved
from actune.errors import DataError, InvalidStudy, UnsupportedModelError
from actune.models import MODELS
from actune.options import Entry
from actune.tokenizers import Characters, tokenizer_of
from search_spaces.example_scores import unpack
from search_spaces.training import Training, completed
from service.submission import check, preview
from workers import batches, checkpoints, trial
from workers.batches import Data
from workers.datasets import DATASETS, text
from workers.datasets.source import IGNORED, SUBSET_OPTIONS, DatasetEntry, Source, in_memory
from workers.optimizers import OPTIMIZERS
from workers.schedules import lr_share

CPU = torch.device("cpu")
GPT = {"name": "gpt", "depth": 1, "heads": 2, "width": 16}
WORDS = ["café ", "naïve ", "fog\n", "juggle ", "wyrd "]  # no two begin alike
TEXT = "".join(np.random.RandomState(0).choice(WORDS, 4000))
STUDY = {"dataset": {"name": "text", "path": "book.txt"}, "activations": ["relu"], "training": {"lr": 0.01}, "seeds": 2}


def counting(length):
    """A text whose every token id is its position."""
    return "".join(chr(0x4E00 + position) for position in range(length))


def train(data, model=GPT, activation=None, **settings):
    settings = {"steps": 20, "batch_size": 8, "optimizer": "adamw", "lr": 0.02} | settings
    return start(data, model, activation, metric="loss", **settings)


def reloaded(run, folder):
    (folder / "model.safetensors").write_bytes(trial._model_file(run, {}))
    return actune.load(folder / "model.safetensors")


@pytest.fixture
def read(prepare, data_dir):
    def read(content=TEXT, path="book.txt", **settings):
        (data_dir / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return prepare("text", path=path, **{"context": 16} | settings)

    return read


@pytest.fixture
def words(read):
    return Data(read(), CPU)


@pytest.fixture
def examples(prepare, monkeypatch):
    def examples(inputs, labels, vocabulary=5):
        parts = {"train": in_memory(inputs, labels)}
        source = Source(inputs.shape[1:], parts, task="language_model", tokens=True, vocabulary=vocabulary)
        monkeypatch.setitem(DATASETS, "mine", DatasetEntry(lambda _: source, "", SUBSET_OPTIONS, "plugin"))
        return Data(prepare("mine"), CPU)

    return examples


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (TEXT.encode("utf-8-sig"), {}),
        (TEXT[:900].encode("utf-8-sig") + TEXT[900:].encode("utf-8-sig"), {}),
        (TEXT.replace("\n", "\r\n"), {}),
        (TEXT.replace("\n", "\r"), {}),
        (TEXT.replace("\n", "\r\n").encode("utf-16"), {"encoding": "utf-16"}),
        (TEXT.encode("cp1252"), {"encoding": "cp1252"}),
        (gzip.compress(TEXT.encode()), {"path": "book.txt.gz"}),
    ],
    ids=["mark", "joined", "crlf", "cr", "utf-16", "cp1252", "gzip"],
)
def test_a_text_is_the_same_however_it_was_saved(read, content, settings, monkeypatch):
    clean = read()
    monkeypatch.setattr(text, "_PIECE", 997)
    assert read(content, **settings).fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ("", {}, "is empty"),
        (" \n" * 500, {}, "is empty"),
        ("a" * 500, {}, "different characters, but has 1"),
        ("to be", {}, "fills 0 windows of 16 tokens.*shorter `context`"),
        (TEXT[:112], {}, "fills 6 windows"),
        (TEXT, {"test_size": 5000}, "5,000 for test"),
        (TEXT, {"train_size": 2}, "at least 5"),
        (TEXT, {"train_size": 5000}, "fewer than 5000"),
        (TEXT.encode("utf-16"), {}, "not utf-8 text.*set `encoding`"),
        ("plain words ".encode("utf-16-le") * 50, {}, "UTF-16"),
        (TEXT.encode("cp1252"), {}, "not utf-8 text"),
        (TEXT, {"encoding": "base64"}, "not base64 text"),
        (bytes(range(128)) * 9, {}, "binary"),
        (TEXT, {"path": "book.gz"}, "cannot be unpacked"),
    ],
    ids=lambda value: str(value)[:20].encode("unicode_escape").decode(),
)
def test_an_unusable_text_is_refused_with_its_cause(read, content, settings, cause):
    with pytest.raises(DataError, match=cause):
        read(content, **settings)


def test_a_folder_is_refused(prepare, data_dir):
    (data_dir / "books").mkdir()
    with pytest.raises(DataError, match="join your texts"):
        prepare("text", path="books")


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_characters_survive_tokenising(content):
    tokenizer = Characters("".join(sorted(set(content))))
    assert tokenizer.decode(tokenizer.encode(content)) == content


def test_a_character_takes_one_byte_and_validation_stays_small(read):
    prepared = read(TEXT * 20)
    assert prepared.examples_file.stat().st_size == sum(prepared.sizes.values()) * 16
    assert prepared.sizes["val"] * 16 == 2**15 < prepared.sizes["test"] * 16


def test_preparing_a_text_needs_no_torch():
    script = """
import sys
from workers.datasets.cache import Request
Request({"name": "python_reference"}, True).prepare()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_built_in_text_repeats_no_paragraph(prepare):
    prepared = prepare("python_reference")
    stored = np.fromfile(prepared.examples_file, prepared.dtype)
    paragraphs = tokenizer_of(prepared.preprocessing).decode(stored.tolist()).split("\n\n")[:-1]
    assert len(set(paragraphs)) == len(paragraphs) > 500


def test_splits_are_stretches_in_order_and_score_each_token_once(read):
    data = Data(read(counting(403), context=4), CPU)
    for name, (first, end) in {"train": (0, 320), "val": (320, 360), "test": (360, 400)}.items():
        inputs, targets = (torch.cat(parts).flatten().tolist() for parts in zip(*data.in_order(name, 7), strict=True))
        assert inputs == list(range(first, end)) and targets == list(range(first + 1, end + 1))


@pytest.mark.parametrize("sizes", [{}, {"train_size": 5, "val_size": 3, "test_size": 2}])
def test_training_windows_never_touch_held_out_text(read, sizes):
    data = Data(read(counting(201), context=4, **sizes), CPU)
    held_out = torch.cat([part.flatten() for name in ("val", "test") for b in data.in_order(name) for part in b])
    drawn = list(itertools.islice(data.shuffled(8, "none", 0), 60))
    inputs, targets = (torch.cat(parts) for parts in zip(*drawn, strict=True))
    assert (inputs.diff() == 1).all() and (targets == inputs + 1).all()
    assert not torch.isin(torch.cat([inputs, targets]), held_out).any()
    assert len((inputs[:, 0] % 4).unique()) == 4


def test_a_text_too_large_for_memory_gives_the_same_windows(words, monkeypatch):
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", 0)
    streamed = Data(words.prepared, CPU)
    assert streamed.examples.resident is None
    torch.testing.assert_close(list(streamed.epoch(64, "none", 1)), list(words.epoch(64, "none", 1)))


def test_the_model_learns_and_the_saved_one_writes(words, tmp_path):
    run = train(words, steps=150)
    finish(run)
    entropy = math.log(len(WORDS)) / np.mean([len(word) for word in WORDS])
    assert 0.95 * entropy < run.result["test_loss"] < 1.3 * entropy

    model = reloaded(run, tmp_path)
    inputs, targets = (torch.cat(parts) for parts in zip(*words.in_order("test"), strict=True))
    loss = F.cross_entropy(model(inputs).transpose(1, 2), targets).item()
    assert loss == pytest.approx(run.result["test_loss"]) == pytest.approx(unpack(run.result["examples"]).mean())
    assert model.predict(["fog", "jug"]).shape == (2, 3, len(set(TEXT)))
    assert model.generate(TEXT[:40] + " wyrd ju", 5, temperature=0) == "ggle "
    assert model.generate("c", 50, seed=1) == model.generate("c", 50, seed=1) != model.generate("c", 50, seed=2)
    for prompt, cause in {"": "at least one token", "caZ": "'Z' is not in", "c🙂": "'🙂' is not in"}.items():
        with pytest.raises(ValueError, match=cause):
            model.generate(prompt)

    before = torch.get_rng_state()
    picture = run.learned(kept=True)["picture"]
    assert torch.equal(before, torch.get_rng_state()) and run.learned()["picture"] is None
    assert picture["kind"] == "text" and picture["prompt"] in TEXT
    assert picture["sample"] == model.generate(picture["prompt"], 240, seed=0)


def test_characters_that_training_never_saw_are_scored(read):
    run = train(Data(read(TEXT[:2000] + "ΩЖ🙂" * 40), CPU))
    finish(run)
    assert run.progress.curves["val_loss"][-1] < run.result["test_loss"] < 20


@pytest.mark.parametrize(("blocks", "windows"), [(40, 1024), (20, 30), (7, 1)])
def test_blocks_are_long_and_contiguous(words, blocks, windows):
    total = torch.arange(blocks * windows) // windows * 16.0
    measured = {"total": total, "counted": torch.full_like(total, 16)}
    assert train(words).task.scores("loss", measured, None).tolist() == pytest.approx(list(range(blocks)))


@pytest.mark.parametrize("turns", [1, 2, 3, 22])  # in a stretch, at its end, in validation, in a later pass
def test_a_restored_run_ends_with_the_same_numbers(read, turns):
    data = Data(read(TEXT[:1200]), CPU)

    def fresh():
        return train(data, GPT | {"dropout": 0.1}, "gated", warmup_steps=3, gradient_clip=0.5)

    cut = fresh()
    list(itertools.islice(cut.advance(), turns))
    state = safetensors.torch.load(saved.to_bytes(checkpoints.save(cut)))
    whole, resumed = finish(fresh()), fresh()
    checkpoints.restore(resumed, state)
    assert finish(resumed) == whole


def test_steps_are_counted_exactly(words):
    run, losses = train(words, steps=23), []
    step = run.optimizer.step
    run.optimizer.step = lambda *arguments: losses.append(step(*arguments)) or losses[-1]
    assert len(finish(run)[0]["val_loss"]) == 10 and len(losses) == 23


def test_the_rate_warms_up_and_falls_to_its_floor():
    training = Training(**completed({"schedule": "cosine", "warmup_steps": 100, "final_lr_share": 0.1}))
    shares = [lr_share(training, step, 2000) for step in (0, 50, 100, 1050, 1999)]
    assert shares == pytest.approx([1 / 101, 51 / 101, 1, 0.55, 0.1], abs=1e-3)


def test_updates_are_those_of_clipped_adamw_with_decay_on_matrices(words):
    settings = {"optimizer": "adamw", "lr": 0.01, "beta2": 0.5, "weight_decay": 0.1, "gradient_clip": 0.3}
    run, twin = train(words), train(words).model
    assert all(parameter.dim() == 2 for parameter in twin.parameters())
    ours = OPTIMIZERS["adamw"](run.model, Training(**completed(settings)))
    theirs = torch.optim.AdamW(twin.parameters(), 0.01, (0.9, 0.5), weight_decay=0.1)
    for inputs, targets in itertools.islice(words.epoch(8, "none", 0), 4):
        run.passes.gradients(inputs, targets)
        ours.step(lambda: torch.zeros(()), 1)
        F.cross_entropy(twin(inputs).transpose(1, 2), targets).backward()
        assert nn.utils.clip_grad_norm_(twin.parameters(), 0.3) > 0.3
        theirs.step()
        theirs.zero_grad()
    torch.testing.assert_close(run.model.state_dict(), twin.state_dict())


def test_each_block_has_one_gelu_site():
    sites = network.survey_model(GPT | {"depth": 3}, (16,), 20, tokens=True).sites
    assert [(site.activation, site.shape[-1], site.feature_dim) for site in sites] == [("gelu", 64, -1)] * 3


class Mixer(nn.Module):
    """It takes whole windows only."""

    def __init__(self, shape, vocabulary, mask=torch.tril):
        super().__init__()
        self.embed, self.head = nn.Embedding(vocabulary, 8), nn.Linear(8, vocabulary + 3)
        self.register_buffer("mix", mask(torch.eye(shape[0]) + 0.1))

    def forward(self, ids):
        return {"logits": self.head(F.relu(self.mix @ self.embed(ids)))}


def test_a_plug_in_model_trains_on_text(words, monkeypatch):
    monkeypatch.setitem(MODELS, "mixer", Entry(Mixer, "", {}, "plugin"))
    assert check(STUDY | {"model": "mixer"}, {}, None).design.shape == (64,)
    run = train(words, "mixer", "gated")
    curve = finish(run)[0]["val_loss"]
    assert curve[-1] < curve[0] and len(run.learned(kept=True)["picture"]["sample"]) == 240


def test_a_model_that_sees_its_answers_is_refused(words, monkeypatch):
    monkeypatch.setitem(MODELS, "peeker", Entry(lambda *frame: Mixer(*frame, torch.clone), "", {}, "plugin"))
    with pytest.raises(UnsupportedModelError, match="causal mask"):
        finish(train(words, "peeker"))


def test_examples_with_their_own_targets(examples, tmp_path):
    generator = np.random.RandomState(0)
    inputs = generator.randint(5, size=(400, 6))
    labels = np.where(np.arange(6) < generator.randint(7, size=(400, 1)), (inputs + 2) % 5, IGNORED)
    labels[:160] = IGNORED  # so that some batches have nothing to predict
    run = train(examples(inputs, labels), steps=60, batch_size=2)
    finish(run)
    model = reloaded(run, tmp_path)
    logits = torch.from_numpy(model.predict(inputs[-40:]))
    loss = F.cross_entropy(logits.transpose(1, 2), torch.from_numpy(labels[-40:])).item()
    assert run.result["test_loss"] == pytest.approx(loss, rel=1e-4) and loss < 0.1
    assert model.generate([0], 3, temperature=0) == [2, 4, 1] and run.learned(kept=True)["picture"] is None


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.full((50, 6), 5), "has the target 5: use token ids from 0 to 4"),
        (np.full((50, 6), -1), "has the target -1"),
        (np.full((50, 6), IGNORED), "nothing to predict"),
        (np.zeros(50, int), "each of the 6 positions"),
        (np.zeros((50, 6)), "not float64"),
    ],
)
def test_unusable_targets_are_refused(examples, labels, cause):
    with pytest.raises(DataError, match=cause):
        examples(np.zeros((50, 6), int), labels)


def test_a_text_alone_makes_a_study(words):
    found = preview(STUDY, {}, None)
    assert (found.task, found.metric, found.model["name"]) == ("language_model", "loss", "gpt")
    assert found.data.shape == [64] and found.data.outputs == len(set(TEXT))
    assert f"vocabulary of {len(set(TEXT))}" in found.data.notes[0]
    assert preview(STUDY | {"model": GPT | {"context": 8}}, {}, None).data.shape == [8]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": GPT | {"context": {"choices": [8, 16]}}}, "model.context: cannot be searched"),
        ({"model": GPT | {"context": 0}}, "model.context: must be at least 2"),
        ({"model": GPT | {"heads": 3}}, "model.width: must be a multiple"),
        ({"model": GPT | {"context": 8}, "dataset": STUDY["dataset"] | {"context": 9}}, "dataset.context: is 9"),
        ({"references": [GPT | {"context": 8}]}, "references.0: needs the data read in another way"),
        ({"metric": "accuracy"}, "does not suit this data"),
        ({"model": "gpt", "dataset": "digits"}, "`gpt` needs text"),
        ({"model": "gpt", "dataset": "five_classes"}, "`gpt` needs token ids"),
    ],
)
def test_a_study_that_cannot_work_is_refused(words, changes, cause):
    with pytest.raises(InvalidStudy, match=cause):
        check(STUDY | changes, {}, None)
