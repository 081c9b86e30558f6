"""The programs that the exports are for really read them."""

import contextlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from outside import Guard
from processes import eventually, free_port

from service.analysis.rows import Leaderboard
from service.cli import tables
from service.exports.text import as_latex, as_markdown


def program(name):
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if path is None:
        assert not os.environ.get("CI"), f"{name} is not installed"
        pytest.skip(f"{name} is not installed")
    return path


@contextlib.contextmanager
def serving(folder, name, *arguments):
    """A client of the program, once it answers on loopback."""
    port, guard = free_port(), Guard(folder)
    command = [program(name), *arguments, "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(command, env=guard.over(os.environ), cwd=folder)

    def answers():
        assert process.poll() is None
        with contextlib.suppress(httpx.TransportError):
            return client.get("/")

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
            eventually(answers)
            yield client
    finally:
        process.terminate()
        process.wait()
    assert guard.refused() == []


def compiled(table, folder):
    """pdfLaTeX's log for a paper that loads no package."""
    (folder / "table.tex").write_bytes(table)
    (folder / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\end{document}")
    command = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper"]
    for _ in range(2):  # the second pass reads back what the caption wrote
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        assert run.returncode == 0, run.stdout[-1500:]
    assert (folder / "paper.pdf").read_bytes().startswith(b"%PDF")
    return run.stdout


@pytest.fixture
def report(finished):
    return SimpleNamespace(leaderboard=Leaderboard(**finished.get("leaderboard")), provenance={})


def test_the_latex_compiles(finished, tmp_path):
    compiled(finished.export("latex", tmp_path / "export").read_bytes(), tmp_path)


def test_the_latex_compiles_whatever_an_arm_is_called(report, tmp_path):
    board = report.leaderboard
    board.name = board.rows[0].arm = "".join(map(chr, range(32, 127)))
    board.rows[1].arm = "Größe é ñ č ± µ °C"
    board.rows[2].arm = "".join(filter(str.isalpha, map(chr, [*range(0x391, 0x3AA), *range(0x3B1, 0x3CA)])))  # Greek
    board.notes += [f"Left out of the data: column_{number} (it is empty in every row)." for number in range(200)]
    compiled(as_latex(None, report), tmp_path)


def test_markdown_and_latex_give_the_recommendation_its_code_and_the_margin(report, tmp_path):
    board = report.leaderboard
    board.recommendation.adapt = "model = adapt({'f': 'x^2 if x > 0 else my_a'})\nmodel = again(model)"
    markdown, latex = as_markdown(None, report).decode(), as_latex(None, report)
    assert "\n\n    model = adapt({'f': 'x^2 if x > 0 else my_a'})\n    model = again(model)\n\n" in markdown
    assert "The margin is one point" in markdown and b"The margin is one point" in latex
    assert rb"my\_a'\}); model = again(model)}" in latex
    compiled(latex, tmp_path)


@pytest.mark.parametrize(("p", "shown"), [(0, "<0.001"), (1e-30, "<0.001"), (0.00099, "<0.001"), (0.001, "0.001")])
def test_a_tiny_p_is_never_shown_as_zero(report, capsys, p, shown):
    report.leaderboard.rows[0].p_value = p
    tables.leaderboard(report.leaderboard.model_dump())
    assert f" {shown} " in capsys.readouterr().out
    assert f"| {shown} |" in as_markdown(None, report).decode()
    assert f"& {shown} &".replace("<", r"\textless{}") in as_latex(None, report).decode()


def test_tensorboard_shows_each_trials_curves(server, finished, tmp_path):
    with zipfile.ZipFile(finished.export("tensorboard", tmp_path / "export")) as archive:
        archive.extractall(tmp_path / "logs")
    trials = finished.trials().query("epochs > 0")
    last = trials.query("arm == 'baseline'").iloc[-1]
    with serving(tmp_path, "tensorboard", "--logdir", "logs") as client:
        eventually(lambda: len(client.get("/data/plugin/scalars/tags").json()) == len(trials))
        query = {"run": f"baseline/confirm-{last.number}", "tag": "val_accuracy"}
        _, steps, values = zip(*client.get("/data/plugin/scalars/scalars", params=query).json(), strict=True)
    assert steps == (1, 2, 3)
    assert list(values) == pytest.approx(server.client.trial(last.id)["curves"]["val_accuracy"])


def test_optuna_dashboard_shows_each_arms_search(finished, tmp_path):
    finished.export("optuna", tmp_path / "export")
    with serving(tmp_path, "optuna-dashboard", "sqlite:///export") as client:
        listed = client.get("/api/studies").json()["study_summaries"]
        shown = {study["study_name"]: client.get(f"/api/studies/{study['study_id']}").json() for study in listed}
    tuned = finished.trials(stage="tune")
    assert {arm: len(study["trials"]) for arm, study in shown.items()} == tuned.arm.value_counts().to_dict()
    best = tuned.query("arm == 'baseline' and state == 'completed'").val_score.max()
    assert shown["baseline"]["directions"] == ["maximize"] and shown["baseline"]["best_trials"][0]["values"] == [best]
