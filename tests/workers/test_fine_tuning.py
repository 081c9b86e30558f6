import itertools
import random
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from model_folders import FILLERS, WORDS, reviews, write_huggingface, write_rows, write_timm
from PIL import Image
from runs import finish

import actune
from actune import saved
from actune.errors import DataError, InvalidStudy
from actune.subwords import PADDING
from search_spaces.training import Training
from service import submission
from workers import checkpoints
from workers.assembly import assemble, scaling_for
from workers.batches import Data
from workers.datasets import text
from workers.datasets.cache import Request
from workers.messages import Recipe
from workers.trial import _model_file

TABLE = {"name": "table", "path": "reviews.csv", "target": "label"}
BERT, GPT = ({"name": "huggingface", "id": kind} for kind in ("bert", "gpt2"))
STUDIES = {
    "pictures": {
        "dataset": {"name": "digits", "train_size": 64, "val_size": 20, "test_size": 40},
        "model": {"name": "timm", "id": "timm", "size": 32},
    },
    "labels": {"dataset": TABLE, "model": BERT},
    "amounts": {"dataset": TABLE | {"target": "stars"}, "model": BERT},
    "language": {"dataset": {"name": "text", "path": "book.txt"}, "model": GPT | {"context": 16}},
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    write_timm(root / "timm")
    for kind in ("bert", "gpt2"):
        write_huggingface(root / kind, kind)
    write_rows(root / "reviews.csv", reviews())
    (root / "book.txt").write_text("\n".join(row["review"] for row in reviews()))
    return root


@pytest.fixture(autouse=True)
def files(originals, data_dir):
    shutil.copytree(originals, data_dir, dirs_exist_ok=True)


def checked(study, **training):
    arms = {"activations": ["gated"], "placements": ["late"], "seeds": 1}
    return submission.check({**arms, "training": {"epochs": 2, "lr": 0.01, **training}, **study}, {}, None)


def started(study, arm=1):
    design, sources = study.design, study.sources
    network, training = design.configure(design.arms[arm], {})
    recipe = Recipe(network=network, training=Training(**training), seed=0, task=design.task, test=True)
    recipe = replace(recipe, metric=design.metric.name)
    prepared = Request(sources.dataset, sources.confined, sources.reading).prepare()
    return assemble(recipe, Data(prepared, torch.device("cpu"), scaling=scaling_for(recipe)))


def reloaded(run, data_dir):
    """With the model's folder gone."""
    (data_dir / "saved.safetensors").write_bytes(_model_file(run, {}))
    shutil.rmtree(data_dir / run.recipe.network["model"]["id"].partition("@")[0])
    return actune.load(data_dir / "saved.safetensors")


def read(**settings):
    """The table's description and its rows, for BERT."""
    context = settings.pop("context", None)
    request = Request(TABLE | settings, True, {"tokenizer": "./bert", "context": context})
    prepared = request.prepare()
    return request.describe(), np.fromfile(prepared.examples_file, prepared.dtype).reshape(-1, *prepared.shape)


def words(row):
    return " ".join(WORDS[token] for token in row if token != PADDING)


@pytest.mark.parametrize(
    ("name", "freeze"), [("pictures", False), ("pictures", True), ("labels", False), ("language", True)]
)
def test_a_restored_run_ends_with_the_same_numbers(name, freeze, data_dir, originals):
    study = checked(STUDIES[name] | {"model": STUDIES[name]["model"] | {"freeze": freeze}})
    cut = started(study)
    list(itertools.islice(cut.advance(), 5))
    state = safetensors.torch.load(saved.to_bytes(checkpoints.save(cut)))
    whole, resumed = finish(started(study)), started(study)
    checkpoints.restore(resumed, state)
    assert finish(resumed) == whole
    weights = f"{STUDIES[name]['model']['id']}/model.safetensors"
    assert (data_dir / weights).read_bytes() == (originals / weights).read_bytes()


def test_a_saved_model_takes_pictures_in_the_datas_units(data_dir):
    finish(run := started(checked(STUDIES["pictures"])))
    rows = run.data.splits["test"].rows
    raw, inputs = run.data.examples.rows(rows).permute(0, 3, 1, 2), run.data.inputs(rows)
    assert (raw.max(), inputs.min(), inputs.max()) == (16, 0, 1)
    expected = run.model(inputs).detach().softmax(1)
    np.testing.assert_allclose(reloaded(run, data_dir).predict_proba(raw.numpy()), expected, atol=1e-5)


def test_labelled_text_is_learned_and_predicted_from_raw_rows(data_dir):
    finish(run := started(checked(STUDIES["labels"], epochs=5)))
    assert run.result["test_accuracy"] == 1
    model, texts = reloaded(run, data_dir), ["it was a great film", "the plot was dull and a story " * 9]
    series = pd.Series(texts, index=[7, 3])
    for rows in (texts, np.array(texts), series, pd.DataFrame({"Review ": series}), [{"review": t} for t in texts]):
        assert model.predict(rows) == ["good", "bad"]
    for row in (texts[0], {"review": texts[0]}, pd.Series({"id": 1, "review": texts[0]})):
        assert model.predict(row) == ["good"]
    assert model.predict([]) == [] and np.isfinite(model.predict_proba(["", None, "новый"])).all()
    with pytest.raises(DataError, match="lack columns that the model needs: 'review'"):
        model.predict({"other": texts})


def test_amounts_are_learned_from_text(data_dir):
    finish(run := started(checked(STUDIES["amounts"], epochs=10)))
    assert run.result["test_rmse"] < 0.3  # against 1.5 for the mean
    predicted = reloaded(run, data_dir).predict(["it was a great film", "it was a dull film"])
    assert predicted == pytest.approx([4.55, 1.55], abs=0.5)


def test_a_language_model_reads_and_writes_with_its_own_tokenizer(data_dir):
    finish(run := started(checked(STUDIES["language"], warmup_steps=0)))
    stored = np.fromfile(run.data.prepared.examples_file, run.data.prepared.dtype)
    assert words(stored) in " ".join((data_dir / "book.txt").read_text().split())
    assert run.result["test_loss"] < np.log(len(WORDS)) - 0.1
    written = reloaded(run, data_dir).generate("the film was", 5, temperature=0).split()
    assert len(written) == 5 and set(written) <= set(FILLERS)


def test_long_text_is_cut_between_words(monkeypatch):
    monkeypatch.setattr(text, "_STRETCH", 40)
    whole = "  ".join(" ".join(random.Random(line).choices(FILLERS, k=9)) + "\n" for line in range(40))
    pieces = [whole[start : start + 101] for start in range(0, len(whole), 101)]
    assert words(text.by_subwords(lambda: pieces, "./bert").ids) == " ".join(whole.split())


def test_the_text_column_is_found_and_the_rest_is_left_out():
    data, rows = read()
    assert data.columns == {"review": "text", "label": "target"} and data.shape == [12] and data.tokens
    assert data.left_out["stars"] == "the model reads only text" and "row numbers" in data.left_out["id"]
    assert list(map(words, rows)) == [f"[CLS] {row['review']} [SEP]" for row in reviews()]


def test_long_texts_are_cut_and_keep_their_special_tokens():
    data, rows = read(context=8)
    assert words(rows[0]).endswith("[SEP]") and rows.shape[1] == 8
    assert any("more than 8 tokens" in note for note in data.notes)


def test_a_pair_of_texts_in_the_order_given(data_dir):
    write_rows(data_dir / "reviews.csv", (row | {"title": "a\nfilm", "kind": "it"} for row in reviews()))
    first = next(reviews())["review"]
    assert words(read(text=["title", "review"])[1][0]) == f"[CLS] a film [SEP] {first} [SEP]"
    assert words(read()[1][0]) == f"[CLS] {first} [SEP]"
    with pytest.raises(DataError, match="set `text` to one or two of 'title', 'kind'"):
        read(ignore=["review"])


@pytest.mark.parametrize(
    ("dataset", "model", "message"),
    [
        ({}, "mlp", "To learn from free text, choose a model with a tokenizer"),
        ({"text": "review"}, "mlp", "the model has no tokenizer"),
        ({"text": "reveiw"}, BERT, "did you mean `review`"),
        ({"text": "label"}, BERT, "under both `target` and `text`"),
        ({"text": ["review", "review"]}, BERT, "names a column twice"),
        ({"ignore": ["review"]}, BERT, "no column holds any"),
        ({}, BERT | {"context": {"choices": [8, 16]}}, "model.context: cannot be searched"),
        ({}, BERT | {"id": {"choices": ["bert", "gpt2"]}}, "different tokenizers"),
    ],
)
def test_refusals(dataset, model, message):
    with pytest.raises(InvalidStudy, match=message):
        checked({"dataset": TABLE | dataset, "model": model})


def test_a_text_too_long_for_csv_names_the_way_out(data_dir):
    write_rows(data_dir / "reviews.csv", [*reviews(), next(reviews()) | {"review": "a film " * 20_000}])
    with pytest.raises(DataError, match="more than 131,072 characters.*Parquet"):
        read()


def test_a_model_without_its_tokenizer_is_refused(data_dir):
    (data_dir / "bert/tokenizer.json").unlink()
    with pytest.raises(InvalidStudy, match="has no tokenizer.json"):
        checked(STUDIES["labels"])


def test_changed_weights_are_not_trained_in_the_same_study(data_dir):
    study, file = checked(STUDIES["pictures"]), data_dir / "timm/model.safetensors"
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    with pytest.raises(DataError, match="have changed since the study began"):
        started(study)


def test_large_pictures_are_read_at_the_models_size(data_dir):
    for name, number in itertools.product("ab", range(5)):
        (data_dir / "photos" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (300 + number, 280), (number, ord(name), 0)).save(data_dir / f"photos/{name}/{number}.png")
    study = {"dataset": {"name": "image_folder", "path": "photos"}}
    assert checked(study | {"model": {"name": "timm", "id": "timm", "size": 192}}).design.shape == (3, 192, 192)
    assert checked(study | {"references": [{"name": "timm", "id": "timm"}]}).design.shape == (3, 128, 128)


def test_preparing_text_imports_no_torch():
    script = f"""
import sys
from workers.datasets.cache import Request
Request({TABLE}, True, {{"tokenizer": "./bert"}}).prepare()
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
