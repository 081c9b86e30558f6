import itertools
import shutil
import unicodedata

import numpy as np
import pytest
from picture_folders import picture, write_images
from PIL import Image
from stored import stored_split

from actune.errors import DataError
from workers.datasets.images import image_folder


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
    assert set(stored_split(prepare("image_folder", path="d"), "test")[1]) == {1, 2}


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


@pytest.fixture
def read(tmp_path):
    """Reads a tree given as `a/b c/{d,e}`, with one picture in each folder, or as each file that is named."""

    def read(tree, **settings):
        for pattern in tree.split():
            choices = [part.strip("{}").split(",") for part in pattern.replace("+", " ").split("/")]
            for parts in itertools.product(*choices):
                path = tmp_path.joinpath("top", *parts)
                path = path if path.suffix else path / "0.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                picture(0, 0).save(path, "PNG")
        return image_folder(tmp_path / "top", **settings)

    return read


def classes(source):
    return {split: " ".join(part.labels) for split, part in source.parts.items()}


@pytest.mark.parametrize(
    "tree",
    [
        "training_set/a training_set/b dev/a test_set/b",
        "Train+Data/{a,b} Validation+Data/a TestData/b",
        "seg_train/seg_train/{a,b} seg_val/seg_val/a seg_test/seg_test/b",
        "train2017/{a,b} eval/a test2017/b",
        "trainset/{a,b} valid/a hold-out/b",
        "archive/v2/train/{a,b} archive/v2/val/a archive/v2/test/b",
        "train/images/{a,b} val/images/a test/images/b",
        "train/{a,b} val/A test/B",
        "a/{train,val} b/{train,test}",
    ],
)
def test_splits_are_found_by_their_usual_names(read, tree):
    source = read(tree)
    assert (classes(source), source.left_out) == ({"train": "a b", "val": "a", "test": "b"}, {})


@pytest.mark.parametrize(
    ("tree", "labels"),
    [
        ("{car,train}", "car train"),
        ("car train train/steam", "car train train"),
        ("{control,test}", "control test"),
        ("{invalid,valid}", "invalid valid"),
        ("{bus,car,test,train}", "bus car test train"),
        ("freight_train/{old,new} test_tube/{full,empty}", "freight_train freight_train test_tube test_tube"),
        ("{a,b}/{batch1,batch2}", "a a b b"),
        ("{a,b}/images", "a b"),
        ("wrapper/{a,b}", "a b"),
    ],
)
def test_classes_are_not_taken_for_splits(read, tree, labels):
    assert classes(read(tree)) == {"train": labels}


@pytest.mark.parametrize(
    ("tree", "message", "settings", "expected"),
    [
        ("{a,b} again/{a,b}", "'again' would be a class", {"ignore": ["again"]}, {}),
        ("train/{a,b} train/train/{a,b}", "'train/train' would be", {"ignore": ["train/train"]}, {}),
        ("{a,b} a/a", "'a/a' repeats", {"ignore": ["a/a"]}, {}),
        ("{a,b,a+-+Copy}", "'a - Copy' looks like a copy", {"ignore": ["*Copy"]}, {}),
        ("{a,b} cover.png", "cover.png is in no class folder", {"ignore": ["cover.png"]}, {}),
        ("{a,b}/{images,masks}", "either could be the classes", {"ignore": ["masks"]}, {}),
        ("{train,tune}/{a,b}", "'tune' has class folders", {"val_split": "tune"}, {"val": "a b"}),
        ("{train,test_tube}/{a,b}", "'test_tube' has class folders", {"ignore": ["test_tube"]}, {}),
        ("{train,eval}/{a,b}", "'eval' could be", {"test_split": "eval"}, {"test": "a b"}),
        ("{learn,test}/{a,b}", "`train_split`", {"train_split": "learn"}, {"test": "a b"}),
        ("{one,two}/{a,b}", "`train_split`", {"train_split": "one", "test_split": "two"}, {"test": "a b"}),
        ("{a,b}/{in,out}", 'train_split: "."', {"train_split": "."}, {"train": "a a b b"}),
        ("car train/{old,new}", "'car' is no split", {"train_split": "."}, {"train": "car train train"}),
        ("{train_set,test_set}", "have no class folders", {"train_split": "."}, {"train": "test_set train_set"}),
    ],
)
def test_unclear_folders_are_refused_until_a_setting_settles_them(read, tree, message, settings, expected):
    with pytest.raises(DataError, match=message):
        read(tree)
    source = read(tree, **settings)
    assert classes(source) == {"train": "a b", **expected}
    assert bool(source.left_out) == ("ignore" in settings)


@pytest.mark.parametrize("settings", [{"ignore": ["tset"]}, {"test_split": "tset"}])
def test_a_setting_that_names_nothing_is_refused(read, settings):
    with pytest.raises(DataError, match="'tset'"):
        read("{train,test}/{a,b}", **settings)


def test_classes_that_differ_only_in_case_are_refused(read, tmp_path):
    (tmp_path / "Case").touch()
    if (tmp_path / "case").exists():
        pytest.skip("this file system ignores case")
    with pytest.raises(DataError, match="'Cat' and 'cat'"):
        read("{Cat,cat,dog}")


def test_everything_unused_is_listed(read, tmp_path):
    (tmp_path / "top/train/c").mkdir(parents=True)
    files = "cover.png read.me train/a/{0.xml,1.xml,2.xml,3.xml}"
    source = read("{train,val}/{a,b} test/test pred again/{train,val}/{a,b} " + files)
    assert classes(source) == {"train": "a b", "val": "a b"}
    assert set(source.left_out) == {
        *("test", "pred", "again", "train/c"),
        *("cover.png", "read.me", "train/a/0.xml and 3 more"),
    }
    assert "no labels" in source.left_out["test"]
