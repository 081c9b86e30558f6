import random
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

from actune.comparison import copies, frames, tensors
from actune.errors import DataError

X, Y = torch.arange(24.0).view(8, 3), torch.arange(8) % 2


class Items(Dataset):
    def __init__(self, item, count=8):
        self.item, self.count = item, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.item(index)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X, Y.tolist(), strict=True)


def copy(data, target=None, **others):
    return tensors.copy({"train": data, **others}, target, lambda line: None)


def test_every_form_of_the_same_data_is_one_copy():
    forms = [
        (X, Y),
        [X.numpy().astype("float64"), Y.numpy().astype("int16")],
        (X.tolist(), pd.Series(Y.numpy())),
        (X.bfloat16().requires_grad_(), Y),
        TensorDataset(X, Y),
        Items(lambda i: (X[i].numpy(), int(Y[i]))),
        list(zip(X, Y, strict=True)),
        tuple(zip(X, Y, strict=True)),
        Stream(),
    ]
    [path] = {*map(copy, forms), copy(Items(lambda i: {"label": Y[i], "pixels": X[i]}), "label")}
    with np.load(path) as arrays:
        assert (arrays["x_train"].tolist(), arrays["y_train"].tolist()) == (X.tolist(), Y.tolist())
    assert path != copy((X, 1 - Y))
    assert copies.folder().stat().st_mode & 0o077 == 0


def test_random_transforms_repeat_and_leave_the_generators_alone():
    noisy = Items(lambda i: (X[i] + torch.rand(3) + random.random() + np.random.rand(), Y[i]))
    before = torch.get_rng_state(), random.getstate()
    path = copy(noisy, test=noisy)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert random.getstate() == before[1]
    torch.rand(1)
    assert copy(noisy, test=noisy) == path


def test_a_target_may_begin_as_an_integer():
    with np.load(copy(Items(lambda i: (X[i], [3, 4, 2.5, 7][i]), 4))) as arrays:
        assert arrays["y_train"].tolist() == [3, 4, 2.5, 7]


def test_examples_are_not_collected_in_memory():
    tracemalloc.start()
    path = copy(Items(lambda i: (np.full(2**16, i, "float32"), i % 2), 256))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_data_that_cannot_fit_on_the_disk_is_refused_early(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10_000))
    endless = ((X[0], 0) for _ in iter(int, 1))
    for data in (endless, Items(lambda i: (X[i], 0), 10**6)):
        with pytest.raises(DataError, match="set ACTUNE_HOME to a larger disk"):
            copy(data)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (Items(lambda i: (Image.new("L", (4, 4)), 0)), "PIL image.*ToTensor"),
        (Items(lambda i: {"a": X[i], "b": X[i], "y": 0}), r"a dict with the keys \['a', 'b', 'y'\]"),
        (Items(lambda i: ({"ids": X[i]}, 0)), "a dict of several parts"),
        (Items(lambda i: ((X[i], X[i]), 0)), "a tuple of several parts"),
        (Items(lambda i: (X[i], 0, 1)), "has 3 parts"),
        (Items(lambda i: X[i]), "is a Tensor"),
        (Items(lambda i: ("some text", 0)), "must hold real numbers"),
        (Items(lambda i: (X[i], None)), "is None"),
        (Items(lambda i: (X[i, : 3 - i // 5], 0)), r"example 5 of `dataset` has shape \(2,\)"),
        (Items(lambda i: (X[i] if i < 2 else X[i].long(), 0)), "example 2 .* holds int64"),
        ((X / (X - 10), Y), "input of example 3 of `dataset` has a value that is NaN or infinite"),
        ((X, Y[:7]), "give y a row for each"),
        ((X[:0], Y[:0]), "has no examples"),
        (X, "a single array"),
        (DataLoader(TensorDataset(X, Y)), r"pass its `\.dataset`"),
        (None, "got NoneType"),
    ],
)
def test_unusable_data_is_refused_by_its_cause(data, words):
    with pytest.raises(DataError, match=words):
        copy(data)


def test_held_out_data_must_be_alike_and_apart():
    with pytest.raises(DataError, match="`validation` and `test` are the same data"):
        copy((X[:4], Y[:4]), val=(X[4:], Y[4:]), test=TensorDataset(X[4:], Y[4:]))
    with pytest.raises(DataError, match=r"inputs of `test` are int64 of shape \(3,\)"):
        copy((X, Y), test=(X.long(), Y))


FRAME = pd.DataFrame({"size": [1.5, 2, 3], 7: ["a", 2, None], "label": ["x", "y", "x"]}, index=[9, 4, 6])


def test_a_frame_is_copied_by_position_with_its_columns_named():
    dataset = frames.copy({"train": FRAME}, "label")
    assert dataset == frames.copy({"train": (FRAME[["size", 7]], FRAME["label"].reset_index(drop=True))}, None)
    written = pd.read_parquet(dataset["path"])
    assert written.fillna("").to_dict("list") == {"size": [1.5, 2, 3], "7": ["a", "2", ""], "label": ["x", "y", "x"]}


@pytest.mark.parametrize(
    ("splits", "target", "words"),
    [
        ({}, None, "name the column to predict"),
        ({}, "lable", "did you mean `label`"),
        ({"train": (FRAME, FRAME["label"])}, None, "also among the inputs"),
        ({"train": FRAME[["size", "size", "label"]]}, "label", "more than one column named 'size'"),
        ({"test": FRAME[["size", "label"]]}, "label", r"`test` lacks columns .*'7'"),
        ({"test": FRAME.reset_index(drop=True)}, "label", "`dataset` and `test` are the same data"),
        ({"val": (X, Y)}, "label", "`validation` must be one too"),
    ],
)
def test_unusable_frames_are_refused(splits, target, words):
    with pytest.raises(DataError, match=words):
        frames.copy({"train": FRAME} | splits, target)
