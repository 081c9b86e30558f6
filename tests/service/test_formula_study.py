"""A typed formula, from a request or the form to the saved model."""

import pytest
import torch
import yaml
from own_studies import new_process
from playwright.sync_api import expect
from studies import TINY, designed

import actune
from actune import plugins
from actune.activations import ACTIVATIONS
from actune.errors import ActuneError, InvalidStudy
from actune.nn import Formula

SWISH = {"name": "formula", "f": "x * sigmoid(a * x) + b", "parameters": {"b": 0, "a": 1}}


def test_a_formula_is_labelled_and_its_parameters_are_searched():
    searched = SWISH | {"parameters": {"b": 0, "a": {"low": 0.5, "high": 2}}, "bounds": {"a": [0, 3]}}
    design = designed(activations=[searched], placements="all")
    arm = design.arms[1]
    assert arm.label == "formula(bounds.a=0+3, f=x * sigmoid(a * x) + b, parameters.a=0.5..2.0, parameters.b=0)"
    assert design.space(arm)["activation.parameters.a"]["high"] == 2
    network, _ = design.walk(arm, lambda _, span: span.get("high") or span["choices"][0])
    model = actune.adapt(torch.nn.Sequential(torch.nn.ReLU()), torch.ones(1, 1), network["changes"][0]["activation"])
    assert model[0].readings() == {"a": 2, "b": 0}


@pytest.mark.parametrize(
    ("changes", "field", "message"),
    [
        ({"f": "x * sigmiod(a * x) + b"}, "f", "position 5"),
        ({"f": None}, "f", "must be text"),
        ({"parameters": {"b": 0, "a": {"low": 2, "high": 1}}}, "parameters.a", "`low` must not be above"),
        ({"parameters": {"b": 0, "a": {"low": 0, "high": 9}}, "bounds": {"a": [0, 3]}}, "parameters.a", "its bounds"),
        ({"parameters": 3}, "parameters", "must be a mapping"),
    ],
)
def test_a_mistake_names_its_field(changes, field, message):
    with pytest.raises(InvalidStudy, match=message) as refused:
        designed(activations=[SWISH | changes])
    assert refused.value.errors[0].field == f"activations.0.{field}"


@new_process()
def test_a_plugin_may_take_the_name_of_a_family_that_is_not_reserved():
    plugins.Registry().activation("swish", lambda site: torch.nn.SiLU())
    assert isinstance(ACTIVATIONS.build("swish", None), torch.nn.SiLU)
    for taken in ("swish", "gated"):
        with pytest.raises(ActuneError, match="there already is"):
            plugins.Registry().activation(taken, lambda site: torch.nn.SiLU())


def test_from_the_form_to_a_saved_model(server, page, tmp_path):
    page.goto("/#/new")
    page.get_by_text("More:").click()
    page.locator("[name='activations.0']").select_option("formula")
    page.locator("[name='activations.0.f']").fill("x * sigmiod(a * x) + b")
    page.locator("[name='activations.0.parameters']").fill("a: 1 | 2, b: 0")
    page.locator("[name='activations.0.bounds']").fill("{a: [0, 3], b: [-1, 1]}")
    expect(page.locator("[data-path='activations.0.f']")).to_contain_text("position 5")
    page.locator("[name='activations.0.f']").fill(SWISH["f"])
    expect(page.get_by_role("status")).to_contain_text("trials")
    typed = yaml.safe_load(page.locator("aside pre").first.text_content())["activations"][0]
    assert typed == SWISH | {"parameters": {"a": {"choices": [1, 2]}, "b": 0}, "bounds": {"a": [0, 3], "b": [-1, 1]}}

    spec = {**TINY, "activations": [typed], "placements": "all", "training": {"epochs": 2, "lr": 0.05}, "seeds": 1}
    study = server.client.submit(spec | {"search": {"trials_per_arm": 2}}).wait(timeout=300, progress=False)
    (row,) = [row for row in study.get("leaderboard")["rows"] if row["activation"] == "formula"]
    assert row["family"] == "learned" and row["movement"] > 0
    trial = study.trials(arm=row["arm"], stage="confirm")["id"].iloc[0]
    assert set(server.client.activations(trial)["sites"][0]["history"]) == {"a", "b"}
    model = actune.load(server.client.save_model(trial, tmp_path / "model.safetensors"))
    assert [set(m.readings()) for m in model.modules() if isinstance(m, Formula)] == [{"a", "b"}] * 2
