import pytest
from processes import Server, eventually
from studies import TINY, designed

from actune.errors import InvalidStudy
from actune.models import MODELS, mlp
from actune.options import Entry
from search_spaces.spec import Extension, Spec, validate
from service.extension import extended
from service.submission import Checked
from workers.messages import Sources

PLUGIN = """
from torch import nn
from actune.options import Option

def net(shape, classes, width):
    return nn.Sequential(nn.Linear(shape[0], width), nn.ReLU(), nn.Linear(width, classes))

def register(registry):
    registry.model("net", net, width=Option(int, WIDTH, "units"))
"""


def extend(spec, **additions):
    old = Checked(validate(Spec, TINY | spec), designed(**spec), Sources(dataset={}, confined=True))
    return lambda: extended(old, validate(Extension, additions), {}).study.design


def test_a_complete_grid_cannot_be_tuned_further():
    grid = {"training": {"lr": {"choices": [0.1, 0.2]}}, "search": {"sampler": "grid"}}
    with pytest.raises(InvalidStudy, match="the grid is complete"):
        extend(grid, trials_per_arm=5)()


def test_new_placements_and_arms_keep_the_stored_settings(monkeypatch):
    add = extend({"model": "mlp", "placements": ["late"]}, activations=["silu"], placements=["early"])
    width = mlp.ENTRY.options["width"]
    monkeypatch.setitem(mlp.ENTRY.options, "width", type(width)(int, 7, ""))
    arms = add().arms
    assert [arm.name for arm in arms] == ["baseline", "gated@late", "gated@early", "silu@late", "silu@early"]
    assert {arm.model["width"] for arm in arms} == {width.default}


def test_a_model_whose_code_has_changed_is_refused(monkeypatch):
    monkeypatch.setitem(MODELS, "mine", Entry(lambda shape, classes: mlp.mlp(shape, classes, 2, 4, 0), ""))
    add = extend({"model": "mine"}, seeds=3)
    monkeypatch.setitem(MODELS, "mine", Entry(lambda shape, classes: mlp.mlp(shape, classes, 2, 9, 0), ""))
    with pytest.raises(InvalidStudy, match="had 330 parameters when the study began"):
        add()


@pytest.mark.recovery
def test_an_extension_keeps_the_studys_plugin_and_cancelling_one_keeps_its_results(tmp_path):
    before, after = tmp_path / "before.py", tmp_path / "renamed.py"
    before.write_text(PLUGIN.replace("WIDTH", "2"))
    after.write_text(PLUGIN.replace("WIDTH", "64") + "    registry.activation('soft', lambda site: nn.Softsign())")
    tuned = {"training": {"epochs": 2, "lr": {"low": 0.001, "high": 0.5}}, "search": {"trials_per_arm": 2}}
    with Server(tmp_path, "--plugin", before) as server:
        study = server.client.submit({**TINY, **tuned, "dataset": "five_classes", "model": "net", "activations": []})
        study.wait(progress=False)
    before.unlink()
    with Server(tmp_path, "--plugin", after) as server:
        study = server.client.study(study.id).extend(seeds=3, activations=["silu", "soft"]).wait(progress=False)
        board, model = study.leaderboard(), study.export("model", tmp_path / "model").read_bytes()
        assert (list(board.runs), set(board.parameters)) == ([3] * 3, {21})

        trained = len(study.trials())
        study.extend(trials_per_arm=500)
        eventually(lambda: len(study.trials()) > trained + 3)
        assert study.cancel().leaderboard().equals(board)
        assert study.export("model", tmp_path / "model").read_bytes() == model
