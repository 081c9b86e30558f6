import os
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test reads the developer's settings or writes to their home."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ACTUNE_")]:
            patch.delenv(name)
        patch.setenv("ACTUNE_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def usual_kernel_path():
    """A trial chooses the path for its whole process, and the next test must not inherit that."""
    yield
    if kernels := sys.modules.get("actune.kernels"):
        kernels.use("auto")
