import json
import re
import shutil
import socket

import pytest
import torch
from model_folders import reviews, write_huggingface, write_rows, write_timm

import actune
from actune import model_files, network
from actune.errors import InvalidStudy
from service.submission import check

RESNET = "timm/resnet18.a1_in1k"
STUDY = {"dataset": "digits", "activations": ["gelu"], "training": {"lr": 0.001}, "seeds": 1}


def timm(id, **settings):
    return {"name": "timm", "id": id, "size": 32, **settings}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    write_timm(folder := tmp_path_factory.mktemp("original") / "tiny")
    return folder


@pytest.fixture
def data(original, tmp_path, monkeypatch):
    """ACTUNE_DATA_DIR, with the model `tiny`. Beside it is another, `outside`."""
    monkeypatch.setenv("ACTUNE_DATA_DIR", str(tmp_path / "data"))
    shutil.copytree(original, tmp_path / "outside")
    return shutil.copytree(original, tmp_path / "data/tiny").parent


def cut_off(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("it went to the network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.mark.parametrize("allowed", ["", "timm/resnet50*, google/*", "resnet18.a1_in1k timm"])
@pytest.mark.parametrize(
    ("field", "changes"),
    [
        ("model.id", {"model": timm(RESNET)}),
        ("model.id", {"model": timm("resnet18.a1_in1k", pretrained=False)}),
        ("model.id", {"model": timm({"choices": ["tiny", f"hf-hub:{RESNET}@main"]})}),
        ("references.1.id", {"references": ["mlp", {"name": "huggingface", "id": RESNET}]}),
    ],
)
def test_a_request_fetches_only_what_the_operator_allows(data, monkeypatch, allowed, field, changes):
    cut_off(monkeypatch)
    monkeypatch.setenv("ACTUNE_MODELS", allowed)
    with pytest.raises(InvalidStudy, match=f"^{field}: this server may not fetch '{RESNET}'.*ACTUNE_MODELS"):
        check(STUDY | changes, {}, None)


@pytest.mark.parametrize(
    ("id", "message"),
    [
        ("../outside", "outside ACTUNE_DATA_DIR"),
        ("{root}/outside", "outside ACTUNE_DATA_DIR"),
        ("{root}/absent", "outside ACTUNE_DATA_DIR"),
        ("link", "outside ACTUNE_DATA_DIR"),
        ("linked_weights", "leads outside ACTUNE_DATA_DIR"),
        ("local-dir:{root}/outside", "does not exist"),
        ("https://huggingface.co/timm/resnet18.a1_in1k", "not its address"),
        ("tiny/model.safetensors", "is a file"),
        ("./empty", "has no config.json"),
        ("pickled", "Only safetensors files are read"),
        ("sharded", "has no weights in '../tiny/model.safetensors'"),
        ("resnet18.a1_in1", "did you mean `resnet18.a1_in1k`"),
        ("a\0b", "not a usable path"),
        ("", "1 to 1024 characters"),
        (None, "must be text"),
    ],
)
def test_ids_that_are_refused_even_where_all_are_allowed(data, monkeypatch, id, message):
    cut_off(monkeypatch)
    monkeypatch.setenv("ACTUNE_MODELS", "*")
    (data / "empty").mkdir()
    (data / "link").symlink_to(data.parent / "outside")
    for name in ("linked_weights", "pickled", "sharded"):
        shutil.copytree(data / "tiny", data / name, ignore=shutil.ignore_patterns("model.*"))
    (data / "linked_weights/model.safetensors").symlink_to(data.parent / "outside/model.safetensors")
    torch.save({}, data / "pickled/pytorch_model.bin")
    index = {"weight_map": {"weight": "../tiny/model.safetensors"}}
    (data / "sharded/model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InvalidStudy, match=f"^model.id: .*{message}"):
        check(STUDY | {"model": timm(id and id.format(root=data.parent))}, {}, None)


def test_a_local_user_may_name_any_folder(data, monkeypatch):
    cut_off(monkeypatch)
    study = STUDY | {"model": timm("outside"), "references": [timm("tiny", pretrained=False)]}
    checked = check(study, {}, [data.parent])
    baseline, *_, reference = checked.design.arms
    assert re.fullmatch(rf"{data.parent}/outside@\w{{40}}", baseline.model["id"])
    assert re.fullmatch(r"\./tiny@\w{40}", reference.model["id"])
    assert reference.name == "reference:tiny(pretrained=false, size=32)"
    assert checked.design.training["optimizer"] == "adamw"

    assert check(checked.spec.model_dump(), {}, [data.parent]).design == checked.design
    (data / "tiny/model.safetensors").write_bytes(b"retrained")
    with pytest.raises(InvalidStudy, match="references.0.id: the files in './tiny' have changed"):
        check(checked.spec.model_dump(), {}, [data.parent])


def test_resnet18_from_the_hub_is_pinned_and_fetched_once(data, monkeypatch):
    monkeypatch.setenv("ACTUNE_MODELS", "google/*,Timm/resnet18*")
    study = STUDY | {"model": timm("resnet18.a1_in1k"), "references": [timm(RESNET, pretrained=False)]}
    baseline, *_, reference = check(study, {}, None).design.arms
    id = baseline.model["id"]
    assert re.fullmatch(rf"{RESNET}@[0-9a-f]{{40}}", id) and reference.model["id"] == id and len(baseline.sites) == 17
    model_files.weights(id)

    cut_off(monkeypatch)
    model_files._download_commit.cache_clear()  # as in a new worker
    model = network.build({"model": baseline.model, "changes": []}, (1, 8, 8), 10)
    assert model.network.bn1.num_batches_tracked > 100_000
    assert model.preprocessing.mean.flatten().tolist() == pytest.approx([0.485, 0.456, 0.406])


@pytest.mark.recovery
def test_a_study_of_labelled_text_through_rest_makes_no_request(server, tmp_path):
    write_huggingface(server.data / "models/bert", "bert")
    write_rows(server.data / "reviews.csv", reviews())
    bert = {"name": "huggingface", "id": "models/bert"}
    dataset = {"name": "table", "path": "reviews.csv", "target": "label"}
    spec = STUDY | {"dataset": dataset, "model": bert, "activations": [], "training": {"lr": 0.01, "epochs": 5}}
    study = server.client.submit(spec).wait(timeout=240, progress=False)
    [row] = study.get("leaderboard")["rows"]
    model = actune.load(server.client.save_model(row["trial"], tmp_path / "model.safetensors"))
    assert model.predict(["it was a great film", "it was a dull film"]) == ["good", "bad"]

    with pytest.raises(InvalidStudy, match="references.0.id: .*ACTUNE_MODELS"):
        study.extend(references=[bert | {"id": "google-bert/bert-base-uncased"}])
    study.extend(references=[bert | {"freeze": True}]).wait(timeout=240, progress=False)
    assert "reference:bert(freeze=true)" in [row["arm"] for row in study.get("leaderboard")["rows"]]
    assert not server.guard.refused()
