import base64
import io

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from runs import finish, start

from actune.errors import DataError, InvalidStudy
from service.submission import check, preview
from workers.batches import Data
from workers.datasets.pixels import pixels

COLOURS = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
MLP = {"name": "mlp", "depth": 3, "width": 64}


def read(path, size=256):
    source = pixels(path, size)
    part = source.parts["train"]
    shape = (*source.preprocessing["picture"], -1)
    return np.concatenate(list(part.read(np.arange(len(part.labels))))).reshape(shape), part.labels.reshape(shape)


def opened(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]))


def fit(prepared, activation=None, **settings):
    data = Data(prepared, torch.device("cpu"))
    run = start(data, MLP, activation, metric="psnr", placement="all", optimizer="adamw", **settings)
    finish(run)
    return run


def test_coordinates_keep_the_proportions_and_colours_run_to_1(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "a.png")
    points, colours = read(tmp_path / "a.png")
    assert points[[0, 0, -1], [0, 1, -1]].tolist() == [[-1, -0.625], [-0.75, -0.625], [1, 0.625]]
    assert np.array_equal(colours, COLOURS / 255)


def test_a_picture_is_read_as_it_is_seen(tmp_path):
    exif, grey = Image.Exif(), COLOURS[..., 0]
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(COLOURS)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey).convert("RGB").save(tmp_path / "grey.bmp")
    Image.fromarray(np.dstack([COLOURS, 255 * (grey > 99).astype(np.uint8)])).save(tmp_path / "clear.png")
    expected = {
        "turned.png": COLOURS,
        "deep.png": grey[..., None],
        "grey.bmp": grey[..., None],
        "clear.png": np.where(grey[..., None] > 99, COLOURS, 255),
    }
    for name, levels in expected.items():
        assert read(tmp_path / name)[1] == pytest.approx(levels / 255), name


def test_a_large_picture_is_scaled_down_and_validate_says_so(data_dir):
    Image.fromarray(np.tile(np.array([[0, 255]], np.uint8), (300, 300))).save(data_dir / "stripes.png")
    colours = read(data_dir / "stripes.png", 100)[1]
    assert colours.shape == (50, 100, 1) and colours[:, 5:-5] == pytest.approx(0.5, abs=0.01)
    data = preview({"dataset": {"name": "pixels", "path": "stripes.png"}}, {}, None).data
    assert "from 600 by 300 pixels to 256 by 128" in data.notes[0] and sum(data.sizes.values()) == 256 * 128


def test_what_is_no_picture_is_refused(prepare, data_dir):
    (data_dir / "folder").mkdir()
    (data_dir / "text.png").write_text("no picture")
    Image.new("RGB", (1, 1)).save(data_dir / "dot.png")
    for name, message in (("folder", "is a folder"), ("text.png", "unknown format"), ("dot.png", "too few")):
        with pytest.raises(DataError, match=message):
            prepare("pixels", path=name)
    with pytest.raises(InvalidStudy, match="does not suit this data"):
        check({"dataset": "photo", "task": "classification"}, {}, None)


def test_the_data_set_alone_makes_a_study():
    design = check({"dataset": "photo"}, {}, None).design
    assert (design.task, design.metric.name, design.arms[0].model["name"]) == ("regression", "psnr", "mlp")
    assert design.training["steps"] == 1000 and list(design.space(design.arms[0])) == ["lr"]


def test_a_sine_network_fits_held_out_pixels_better_than_relu(prepare):
    prepared = prepare("photo", size=96)
    relu, sine = (fit(prepared, name, steps=400, batch_size=256, lr=lr) for name, lr in ((None, 0.03), ("sine", 1e-3)))
    assert sine.result["test_psnr"] > relu.result["test_psnr"] + 1 > 20

    picture = sine.learned(kept=True)["picture"]
    fitted, original = opened(picture["fitted"]), opened(picture["original"])
    held_out = sine.data.splits["test"].rows
    errors = (fitted / 255 - original / 255).reshape(-1, 3)[held_out]
    assert picture["kind"] == "image" and fitted.shape == (64, 96, 3)
    assert -10 * np.log10(np.mean(errors**2)) == pytest.approx(sine.result["test_psnr"], abs=0.1)
    assert sine.learned()["picture"] is None


def test_the_original_shows_the_pixels_that_the_study_holds(prepare, data_dir):
    Image.fromarray(COLOURS).save(data_dir / "a.png")
    whole = fit(prepare("pixels", path="a.png"), steps=1).learned(kept=True)["picture"]
    assert np.array_equal(opened(whole["original"]), COLOURS)
    prepared = prepare("pixels", path="a.png", train_size=10)
    some = opened(fit(prepared, steps=1).learned(kept=True)["picture"]["original"])
    held = some[..., 3] == 255
    assert held.sum() == sum(prepared.sizes.values()) < held.size and np.array_equal(some[held, :3], COLOURS[held])


def test_a_large_picture_is_shown_small(prepare, data_dir):
    Image.linear_gradient("L").resize((4, 512), Image.Resampling.NEAREST).save(data_dir / "ramp.png")
    picture = fit(prepare("pixels", path="ramp.png", size=512), steps=1).learned(kept=True)["picture"]
    assert opened(picture["fitted"]).shape == (256, 2)
    assert opened(picture["original"])[:, 1].tolist() == list(range(256))
