import pytest
from pages import browser, page, visitor  # noqa: F401 (fixtures)
from processes import FAULTS, ROOT, Postgres, Server
from studies import TINY


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Started in a folder whose own `service` and `workers` must not be imported."""
    folder = tmp_path_factory.mktemp("server")
    (folder / "workers").mkdir()
    for name in ("service.py", "workers/__init__.py"):
        (folder / name).write_text("raise SystemExit('a user file was imported')")
    with Server(folder, "--plugin", FAULTS, "--plugin", ROOT / "examples/burgers.py") as running:
        yield running


HOSTILE = "=1+1 <img src=x onerror=alert(1)></script>|\\input{x}_%\x1b[2J"


@pytest.fixture(scope="session")
def finished(server):
    """A tuned study with hostile names, and with arms that raise, diverge and equal the baseline."""
    spec = {
        **TINY,
        "name": HOSTILE,
        "dataset": "five_classes",
        "activations": [
            "relu",
            {"name": "gated", "label": HOSTILE},
            "fractional_softplus",
            {"name": "faulty", "how": "nan", "label": "diverging"},
        ],
        "references": [{"name": "quadratic"}],
        "training": {
            "epochs": 3,
            "batch_size": 256,
            "lr": {"low": 0.003, "high": 0.3, "log": True},
            "momentum": {"choices": [0.5, 0.9]},
        },
        "search": {"trials_per_arm": 6},
        "seeds": 3,
    }
    return server.client.submit(spec).wait(timeout=180, progress=False)
