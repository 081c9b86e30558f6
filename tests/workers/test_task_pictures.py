import json

import numpy as np
import torch
from runs import finish, start
from sklearn.metrics import confusion_matrix

from workers.batches import Data

MLP = {"name": "mlp", "depth": 1, "width": 32}


def trained(prepared, **settings):
    run = start(Data(prepared, torch.device("cpu")), MLP, optimizer="adamw", lr=0.03, epochs=3, **settings)
    finish(run)
    return run


def validation(run):
    inputs, labels = map(torch.cat, zip(*run.data.in_order("val"), strict=True))
    return labels.numpy(), run.model(inputs).argmax(1).numpy()


def test_a_regression_shows_its_first_target_in_its_own_units(prepare, data_dir):
    x = np.random.default_rng(0).normal(size=(8000, 3))
    np.savez(data_dir / "a.npz", x=x, y=np.stack([5000 + 100 * x[:, 0], x[:, 1]], 1))
    run = trained(prepare("npz", path="a.npz"), metric="rmse")
    picture = json.loads(json.dumps(run.learned()["picture"]))
    assert (picture["kind"], picture["target"]) == ("scatter", "y0") and 300 < len(picture["true"]) <= 500
    assert set(picture["true"]) <= set(run.data.splits["val"].targets[:, 0].tolist())
    assert np.abs(np.subtract(picture["predicted"], picture["true"])).mean() < 10  # of a spread of 100


def test_a_kept_classifier_shows_what_it_confuses(digits):
    run = trained(digits.prepared)
    counts = confusion_matrix(*validation(run)).tolist()
    assert run.learned(kept=True)["picture"] == {"kind": "confusion", "classes": list("0123456789"), "counts": counts}
    assert run.learned()["picture"] is None


def test_the_rarest_of_many_classes_are_shown_as_one(prepare, data_dir):
    names = np.array([*(f"rare {n}" for n in range(8)), *(f"usual {n:02}" for n in range(29)), "other"])
    labels = np.repeat(np.arange(38), [20] * 8 + [60] * 30)
    x = np.random.default_rng(0).normal(np.eye(38)[labels], 0.5)
    np.savez(data_dir / "a.npz", x=x, y=names[labels])
    run = trained(prepare("npz", path="a.npz"))
    picture, classes = run.learned(kept=True)["picture"], np.array(run.data.prepared.classes)
    merged = np.where(np.char.startswith(classes, "usual"), classes, "other")
    true, predicted = validation(run)
    assert picture["classes"] == [*names[8:]]
    assert picture["counts"] == confusion_matrix(merged[true], merged[predicted], labels=names[8:]).tolist()


def test_a_classifier_in_a_plane_shows_its_regions(prepare):
    assert trained(prepare("five_classes")).learned(kept=True)["picture"]["kind"] == "regions"
