"""`actune.compare` in a script of its own, as a user runs it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest
from outside import Guard
from processes import ROOT, Server, alive, descendants, eventually, kill

from service.runtime import open_store
from service.settings import Settings
from service.studies import Studies


class Script:
    """In a folder with its own `service` and `workers`, which is also on PYTHONPATH, as an editor would have it."""

    def __init__(self, folder, text):
        (folder / "workers").mkdir(exist_ok=True)
        for name in ("service.py", "workers/__init__.py"):
            (folder / name).write_text("raise SystemExit('a user file was imported')")
        (folder / "script.py").write_text(text)
        self.guard, self.home = Guard(folder), folder / "home"
        own = {"ACTUNE_HOME": str(self.home), "ACTUNE_CPUS": "1", "PYTHONPATH": str(folder)}
        self.process = subprocess.Popen(
            [sys.executable, "-u", "script.py"],
            cwd=folder,
            env=self.guard.over(os.environ | own),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.seen = []

    def said(self):
        line = self.process.stdout.readline()
        assert line, "the script ended"
        return line.strip()

    def family(self, title=""):
        self.seen += descendants(self.process.pid)
        return descendants(self.process.pid, title)

    def go_on(self):
        print(file=self.process.stdin, flush=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        kill(self.seen)
        assert not self.guard.refused(), self.guard.refused()


def stored_studies(home, monkeypatch, read):
    monkeypatch.setenv("ACTUNE_HOME", str(home))
    with open_store(Settings.read()) as database:
        studies = Studies(Settings.read(), database)
        return [read(studies, study) for study in studies.page(None, 10).items]


AFTER_THE_FIRST = """
import json, torch
facts = {"verdicts": dict(zip(board["arm"], board["verdict"])), "recommended": result.recommended}
facts["layers"] = [type(layer).__name__ for layer in gated]
facts["applied"] = [type(layer).__name__ for layer in model]
facts["right"] = float((trained.predict_proba(x / 16).argmax(1) == y).mean())
facts["doubles"] = str(result.apply(make_model().double(), "gated@all")(torch.tensor(x)).dtype)
first, first_x = result, x[:5] / 16
assert first.model("gated@all").predict(first_x) == trained.predict(first_x)
print("waiting")
input()
"""
AFTER_THE_SECOND = """
assert first.model("gated@all").predict(first_x) == trained.predict(first_x)  # `make_model` is another function now
facts["parameters"] = result.leaderboard()["parameters"].tolist()
facts["lazy"] = list(result.apply(make_model(), "tanh@all")(result.model().inputs(frame)).shape)
facts["html"] = result._repr_html_()
print("waiting")
input()
print(json.dumps(facts))
"""


@pytest.mark.recovery
def test_the_tutorial_runs_on_one_cluster_and_leaves_nothing_running(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    first, use, frame = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len([line for line in first.splitlines() if line and not line.startswith(" " * 8)]) <= 10
    with Script(tmp_path, first + use + AFTER_THE_FIRST + frame + AFTER_THE_SECOND) as script:
        printed = list(iter(script.said, "waiting"))
        head = script.family("service.dispatch.head")
        script.go_on()
        predicted = script.said()
        assert script.said() == "waiting"
        assert script.family("service.dispatch.head") == head != []
        facts = json.loads(script.process.communicate("\n")[0])
        assert script.process.returncode == 0
        assert not alive(script.seen)

    assert printed[0].startswith("Sequential on arrays")  # and nothing of ours came before it
    assert set(facts["verdicts"]) == {"baseline", "gelu@all", "gated@all"}
    assert facts["layers"] == ["Linear", "Gated", "Linear", "Gated", "Linear"]
    assert facts["applied"][1] == {None: "ReLU", "gelu@all": "GELU", "gated@all": "Gated"}[facts["recommended"]]
    assert facts["right"] > 0.9
    assert facts["doubles"] == "torch.float64"
    assert facts["parameters"] == [10 * 32 + 32 + 32 + 1] * 2
    assert facts["lazy"] == [442, 1]
    assert "<td>tanh@all</td>" in facts["html"]
    assert all(25 < float(number) < 346 for number in predicted.strip("[]").split())

    shutil.rmtree(script.home / "compared")  # a server shows the results without the caller's code
    shown = stored_studies(script.home, monkeypatch, lambda studies, study: studies.report(study.id).leaderboard)
    assert [(board.name, board.state, len(board.rows)) for board in shown] == [
        ("Sequential on a DataFrame", "completed", 2),
        ("Sequential on arrays", "completed", 3),
    ]


SEARCH = """
import actune, torch
from torch import nn

def make_model(width):
    return nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, 4))

x = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
result = actune.compare(
    make_model, (x, x.argmax(1)), mode="search", model={"width": {"low": 8, "high": 64}}, activations=["gelu"],
    baseline="tanh", search={"trials_per_arm": 4, "top": 1}, training={"epochs": 2, "lr": 0.1}, seeds=2, folds=1,
    progress=False,
)
for row in result.study.get("leaderboard")["rows"]:
    if row["role"] == "finalist":
        print(row["params"]["site.1"], type(result.apply(make_model(8), row["arm"])[1]).__name__.lower(), row["adapt"])
"""


@pytest.mark.recovery
def test_a_search_over_the_callers_settings_gives_its_activations(tmp_path):
    with Script(tmp_path, SEARCH) as script:
        chosen, applied, line = script.said().split(maxsplit=2)
        assert script.process.wait() == 0
    assert chosen == applied and f"activation='{chosen}'" in line


INTERRUPTED = """
    import os, signal, time, actune, torch
    from torch import nn

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background inherits none
    x = torch.randn(100, 4)
    data = x, x.argmax(1)
    study = {"activations": ["gelu"], "seeds": 2, "training": {"epochs": 2, "lr": 0.05}, "progress": False}

    def define(width, slow):
        global Net

        class Net(nn.Sequential):
            def __init__(self):
                super().__init__(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, 4))

            def forward(self, x):
                if slow and len(x) > 3 and not os.path.exists(GO):
                    open(GO + "ing", "w").close()
                    time.sleep(600)
                return super().forward(x)

    GO = os.path.abspath("go")
    results = []
    for width in (5, 7):
        define(width, slow=False)
        results.append(actune.compare(lambda: Net(), data, **study))
    print([result.leaderboard()["parameters"][0].item() for result in results])

    define(9, slow=True)
    try:
        actune.compare(Net, data, **study)
    except KeyboardInterrupt:
        print("interrupted")
        input()

    print(results[0].extend(seeds=3, progress=False).leaderboard()["runs"].tolist(), results[0].model().network[0])
    if os.fork() == 0:  # as a DataLoader's worker does
        time.sleep(600)
    os.remove("going")
    print("again")
    actune.compare(Net, data, **study)
"""


@pytest.mark.recovery
def test_ctrl_c_and_a_kill_leave_no_process_and_a_server_can_go_on(tmp_path, monkeypatch):
    with Script(tmp_path, textwrap.dedent(INTERRUPTED)) as script:
        assert script.said() == "[49, 67]"
        eventually((tmp_path / "going").exists)
        family = script.family()
        os.killpg(script.process.pid, signal.SIGINT)
        assert script.said() == "interrupted"
        assert not alive(family)

        script.go_on()
        assert script.said() == "[3, 3] Linear(in_features=4, out_features=5, bias=True)"
        assert script.said() == "again"
        eventually((tmp_path / "going").exists)
        fork = script.family("script.py")
        family = [process for process in script.family() if process not in fork]
        script.process.kill()
        eventually(lambda: not alive(family), 40)
        kill(fork)

    ended = stored_studies(script.home, monkeypatch, lambda _, study: (study.id, study.state))
    assert [state for _, state in ended] == ["cancelled", "cancelled", "completed", "completed"]
    (tmp_path / "go").touch()
    with Server(tmp_path, ACTUNE_CPUS=1) as server:
        study = server.client.study(ended[0][0]).resume().wait(180, progress=False)
        board = study.extend(activations=["tanh"]).wait(180, progress=False).leaderboard()
    assert board["parameters"].tolist() == [85] * 3
