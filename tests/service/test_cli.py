import json
import os
import signal
import subprocess
import sys
import sysconfig

import httpx
import pytest
import yaml
from processes import ACTUNE, FAULTS, ROOT, alive, descendants, eventually
from studies import TINY, slow

from actune import Client
from actune.errors import InvalidStudy, NotFound


@pytest.mark.recovery
def test_the_installed_wheel_runs_the_plugin_example_beside_a_server(server, tmp_path):
    """The wheel goes in a folder of its own, and only its dependencies come from this environment."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "--python",
            python,
            "install",
            "--no-deps",
            "--no-index",
            *tmp_path.glob("*.whl"),
        ],
        check=True,
    )
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    waiting = server.client.submit({**TINY, "resources": {"cpus": 999}})
    example = ROOT / "examples/plugin"
    command = [
        tmp_path / "venv/bin/actune",
        "run",
        f"{example}.yaml",
        "--plugin",
        f"{example}.py",
        "--set",
        "seeds=2",
        "--json",
    ]
    board = json.loads(subprocess.check_output(command, env=server.environment, cwd=server.folder))
    assert (
        sorted((row["activation"], row["runs"]) for row in board["rows"])
        == [("gated", 2)] * 2 + [("relu", 2)] + [("snake", 2)] * 2
    )
    assert board["rows"][0]["test_accuracy"] > 0.9
    assert server.client.study(board["study"]).get("leaderboard") == board
    assert waiting.state == "queued"
    waiting.delete()


@pytest.mark.recovery
def test_ctrl_c_cancels_the_study_and_leaves_no_process(server, tmp_path):
    (tmp_path / "slow.yaml").write_text(yaml.safe_dump(slow(600, name="interrupted")))
    command = [ACTUNE, "run", tmp_path / "slow.yaml", "--plugin", FAULTS]
    run = subprocess.Popen(
        command,
        env=server.environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )
    try:
        eventually(lambda: descendants(run.pid, "ray::Trial"))
        family = descendants(run.pid)
        assert not server.family("actune::driver")
    finally:
        os.killpg(run.pid, signal.SIGINT)
    errors = run.communicate(timeout=30)[1]
    assert (run.returncode, alive(family)) == (130, [])
    assert "Ray dashboard: http://127.0.0.1" in errors and "Traceback" not in errors
    assert server.client.studies()[0].document["state"] == "cancelled"


def test_commands_find_the_server_and_its_token_unaided(server, finished):
    trial = finished.leaderboard().query("family == 'gated'").trial.iloc[0]
    shown = {
        "leaderboard": "unstable",
        "placement": "late",
        "search": "lr=",
        "curves": "baseline",
        "trials": "pruned",
        "show": "84/84",
        "watch": "baseline",
    }
    calls = [(name, finished.id, words) for name, words in shown.items()]
    for name, *arguments, words in [
        *calls,
        ("trial", trial, "confirm"),
        ("activations", trial, "tanh="),
        ("list", finished.id),
        ("cluster", "cpus"),
    ]:
        table, as_json = server.cli(name, *arguments), server.cli(name, *arguments, "--json")
        assert words in table.stdout and "\x1b" not in table.stdout, name
        assert json.loads(as_json.stdout)


def test_a_study_from_submission_to_deletion(server):
    id = server.cli("submit", "demo", "--set", "resources.cpus=999").stdout.strip()
    for command, state in (("pause", "paused"), ("resume", "queued"), ("cancel", "cancelled")):
        assert json.loads(server.cli(command, id, "--json").stdout)["state"] == state
    assert [server.cli(command, id).returncode for command in ("watch", "pause")] == [1, 4]
    assert "queued, 0/" in server.cli("extend", id, "--seeds", 6, "--activation", "{name: gated, start: relu}").stdout
    spec = server.client.study(id).document["spec"]
    assert (spec["seeds"], spec["activations"][-1]) == ({"min": 6, "max": 40}, {"name": "gated", "start": "relu"})
    assert [server.cli("delete", id).returncode for _ in range(2)] == [0, 3]
    assert server.cli("list", ACTUNE_TOKEN="wrong").returncode == 5
    token = server.cli("tokens", "create", "cli-reader", "--read-only").stdout.strip()
    assert (
        server.cli("list", ACTUNE_TOKEN=token).returncode == 0 and "cli-reader" in server.cli("tokens", "list").stdout
    )
    assert server.cli("tokens", "revoke", "cli-reader").returncode == 0


def test_a_command_that_imported_triton_ends_quietly():
    script = "import sys, triton; from service.cli import main; sys.argv[1:] = ['presets']; main()"
    pytest.importorskip("triton")
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_validate_and_presets(server):
    preview = json.loads(server.cli("validate", ROOT / "examples/tuned.yaml", "--json").stdout)
    assert (preview["trials"], preview["arms"][2]["sites"]) == (7 * 18, [3, 4])
    refused = server.cli("validate", "demo", "--set", "activations=[gatd]")
    assert (refused.returncode, refused.stderr) == (
        2,
        "error: activations.0: unknown activation 'gatd': did you mean `gated`?\n",
    )
    assert "zamora_toy" in server.cli("presets").stdout
    completions = server.cli(_ACTUNE_COMPLETE="complete_bash", COMP_WORDS="actune lead", COMP_CWORD="1")
    assert completions.stdout.split() == ["leaderboard"]


def test_talking_to_a_server_imports_nothing_heavy(server):
    imports = server.cli("list", PYTHONPROFILEIMPORTTIME="1").stderr
    assert not {line.split()[-1] for line in imports.splitlines()} & {
        "torch",
        "ray",
        "numpy",
        "pandas",
        "sqlalchemy",
        "fastapi",
    }


def test_the_client_has_typed_errors_and_displays_in_a_notebook(server, finished):
    with pytest.raises(InvalidStudy) as refusal:
        server.client.submit({"dataset": "digits", "seeds": 0})
    assert refusal.value.errors[0].field == "seeds"
    with pytest.raises(NotFound):
        server.client.study("absent")
    page = finished._repr_html_()
    assert "<table" in page and "&lt;img" in page and "<img" not in page


def test_a_retry_after_a_lost_answer_does_not_submit_twice(server):
    client, lost = Client(server.url, server.token), []

    def lose_the_first(response):
        if not lost:
            lost.append(response)
            raise httpx.ReadError("lost")

    client._http.event_hooks["response"] = [lose_the_first]
    study = client.submit({**TINY, "name": "retried", "resources": {"cpus": 999}})
    assert lost and [s.id for s in client.studies() if s.document["name"] == "retried"] == [study.id]
    study.delete()


def test_the_local_token_is_not_sent_to_another_machine(server, monkeypatch):
    monkeypatch.setenv("ACTUNE_HOME", str(server.home))
    assert "Authorization" in Client()._http.headers
    assert "Authorization" not in Client("https://actune.invalid")._http.headers  # nothing is sent here
