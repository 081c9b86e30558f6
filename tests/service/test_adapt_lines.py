"""The leaderboard's lines of Python build what the study trained, or its nearest fixed activations."""

import pytest
import torch
from studies import TINY, designed, play
from torch import nn

import actune
from actune import network
from actune.comparison import own_code
from actune.errors import InvalidStudy
from actune.models import MODELS
from actune.options import Entry
from search_spaces.plan import Plan
from search_spaces.standing import standing
from service.analysis.leaderboard import rows

X = torch.linspace(-1, 1, 128).view(2, 1, 8, 8)


def trained(shape, outputs):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.GELU(), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, outputs))
    model.pretrained = True
    return model


def run_line(line, model):
    names = {"actune": actune, "model": model, "example": X}
    exec(line, names)
    return names["model"]


def seeded(build, *args):
    torch.manual_seed(0)
    return build(*args)


@pytest.mark.parametrize(
    "spec",
    [
        {"activations": ["swiglu"]},
        {"activations": ["relu"], "baseline": "geglu"},
        {"activations": ["sine"]},
        {"activations": ["rational"], "baseline": "tanh", "model": "trained"},
    ],
    ids=str,
)
def test_the_line_and_apply_build_the_studys_network(spec, monkeypatch):
    monkeypatch.setitem(MODELS, "trained", Entry(trained, ""))
    design = designed(placements="late", **spec)
    described, _ = design.configure(design.arms[1], {})
    wanted = seeded(network.build, described, X.shape[1:], 10)
    plan = play(Plan("s", design), lambda trial: 0.5)
    for trial in plan.trials.values():
        trial.result |= {"site_count": 2, **network.how_to_adapt(described, wanted)}
    (row,) = [row for row in rows(standing(plan).judge(), False) if row.role == "activation"]

    def by_line():
        return run_line(row.adapt, MODELS.build(described["model"], X.shape[1:], 10))

    def by_apply():
        model = MODELS.build(described["model"], X.shape[1:], 10)
        return own_code.changed(model, X, described["changes"], not network.is_pretrained(model))

    for way in (by_line, by_apply):
        torch.testing.assert_close(seeded(way).state_dict(), wanted.state_dict())
        torch.testing.assert_close(seeded(way)(X), wanted(X))


@pytest.mark.parametrize(
    ("spec", "field", "message"),
    [
        ({"model": "vgg", "activations": ["gelu", "swiglu"]}, "activations.1", "between two linear layers"),
        ({"model": "vgg", "activations": ["swiglu"], "mode": "search"}, "activations.0", "between two linear layers"),
        ({"model": "vgg", "baseline": "reglu"}, "baseline", "between two linear layers"),
        ({"model": "trained", "activations": ["geglu"]}, "activations.0", "start from random weights"),
    ],
)
def test_a_study_refuses_a_gated_unit_where_it_cannot_go(spec, field, message, monkeypatch):
    monkeypatch.setitem(MODELS, "trained", Entry(trained, ""))
    with pytest.raises(InvalidStudy, match=message) as refused:
        designed(**spec)
    assert [error.field for error in refused.value.errors] == [field]


def test_a_site_that_matches_nothing_keeps_its_learned_activation():
    plan = play(Plan("s", designed(activations=["swish"], placements="all")), lambda trial: 0.5)
    for trial, near in zip([t for t in plan.trials.values() if t.arm != "baseline"], (0.01, 0.07), strict=True):
        distances = {"1": {"silu": near, "gelu": 0.045}, "2": {"silu": 0.3, "relu": 0.2}}
        trial.result |= {"site_count": 2, "distances": distances}
    baseline, row = rows(standing(plan).judge(), False)
    assert [tuple(dict(site).values()) for site in row.nearest] == [(1, "silu", 0.04, True), (2, "relu", 0.2, False)]
    assert row.adapt_fixed == "model = actune.adapt(model, example, activation={1: 'silu', 2: 'swish'})"
    assert "Its shapes ended within 5% of fixed ones: silu at site 1." in row.notes
    assert (baseline.nearest, baseline.adapt_fixed) == ([], None)


def test_from_a_request_to_a_saved_unit_and_a_fixed_activation(server, tmp_path):
    spec = {**TINY, "activations": ["swiglu", {"name": "swish", "update_scale": 1}], "placements": "late", "seeds": 1}
    study = server.client.submit(spec).wait(timeout=300, progress=False)
    board = {row["activation"]: row for row in study.get("leaderboard")["rows"]}
    unit, swish = board["swiglu"], board["swish"]
    assert unit["parameters"] == pytest.approx(board["relu"]["parameters"], rel=0.02) and unit["test_score"] > 0.5
    loaded = actune.load(server.client.save_model(unit["trial"], tmp_path / "model.safetensors"))
    by_line = run_line(unit["adapt"], MODELS.build(TINY["model"], X.shape[1:], 10))
    by_line.load_state_dict(loaded.network.state_dict())
    torch.testing.assert_close(by_line(X), loaded.network(X))

    assert swish["adapt_fixed"] == "model = actune.adapt(model, example, activation='silu', placement='late')"
    (site,) = server.client.activations(swish["trial"])["sites"]
    assert swish["nearest"] == [{"site": 2, "activation": "silu", "distance": site["distance"], "matches": True}]
    assert site["nearest"] == "silu" and site["distance"] > 0
