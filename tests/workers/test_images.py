import shutil
import unicodedata

import numpy as np
import pytest
from picture_folders import picture, write_images
from PIL import Image

from actune.errors import DataError


def save_untidily(image, stem):
    rotated = Image.Exif()
    rotated[0x0112] = 6
    [
        lambda: image.save(f"{stem}.PNG"),
        lambda: image.convert("P").save(f"{stem}.gif"),
        lambda: image.convert("RGBA").save(f"{stem}.png"),
        lambda: image.convert("RGB").convert("CMYK").save(f"{stem}.TIF"),
        lambda: image.rotate(90, expand=True).save(f"{stem}.png", exif=rotated),
        lambda: Image.fromarray(np.asarray(image).astype(np.uint16) * 257).save(f"{stem}.png"),
        lambda: image.convert("LA").save(f"{stem}.jpg", "PNG"),
        lambda: image.save(f"{stem} 写真.bmp"),
    ][int(stem.name)]()
    for junk in (f"._{stem.name}.png", ".DS_Store", "Thumbs.db"):
        stem.with_name(junk).write_bytes(b"junk")


def test_untidy_image_folders_give_the_clean_result(prepare, data_dir):
    write_images(data_dir / "clean")
    write_images(data_dir / "untidy", ["Train", "VALIDATION"], save=save_untidily)
    write_images(data_dir / "untidy", ["test", "__MACOSX"], [unicodedata.normalize("NFD", "café"), "猫"])
    (data_dir / "untidy/Train/.ipynb_checkpoints").mkdir()
    picture(0, 0).save(data_dir / "untidy/Train/.ipynb_checkpoints/0.png")
    clean = prepare("image_folder", path="clean")
    assert (clean.shape, clean.classes) == ([3, 10, 12], ["café", "猫"])
    assert prepare("image_folder", path="untidy").fingerprint == clean.fingerprint


def test_bare_class_folders_of_mixed_sizes_are_split(prepare, data_dir):
    write_images(
        data_dir,
        ["bare"],
        ["bus", "train"],
        lambda image, stem: image.resize((20 + int(stem.name), 16)).save(f"{stem}.jpg"),
    )
    prepared = prepare("image_folder", path="bare")
    assert (prepared.shape, prepared.classes, sum(prepared.sizes.values())) == ([3, 16, 16], ["bus", "train"], 16)


def test_a_class_missing_from_one_split_shifts_no_label(prepare, data_dir):
    write_images(data_dir / "d", classes=["a", "b", "c"])
    shutil.rmtree(data_dir / "d/test/a")
    assert set(np.load(prepare("image_folder", path="d").folder / "test.npy")) == {1, 2}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: (d / "test/猫/3.png").write_bytes((d / "test/猫/3.png").read_bytes()[:90]), "test/猫/3.png"),
        (lambda d: (d / "val/猫/9.heic").write_bytes(b""), "val/猫/9.heic"),
        (lambda d: (d / "test/猫").rename(d / "test/dog"), "class 'dog' is in the test split"),
        (lambda d: picture(0, 0).save(d / "train/loose.png"), "loose.png is in no class folder"),
        (lambda d: shutil.copytree(d / "val", d / "valid"), "both val and valid"),
        (lambda d: (d / "train/猫/9.png").symlink_to(d.parents[1]), "leads outside ACTUNE_DATA_DIR"),
    ],
)
def test_bad_image_folders_name_the_file(prepare, data_dir, spoil, message):
    write_images(data_dir / "d")
    spoil(data_dir / "d")
    with pytest.raises(DataError, match=message):
        prepare("image_folder", path="d")
