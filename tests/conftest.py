import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import labwatt  # noqa: F401  (turns the runtimes' telemetry off before a test loads them)

settings.register_profile(
    "labwatt",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("labwatt")


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    """Keeps default audit logs and the compiled tree kernel out of the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are absent")
    return folder


@pytest.fixture(scope="session")
def tool():
    """Finds a program that is not a Python package. Only CI insists on having them all."""

    def find(name):
        if path := shutil.which(name):
            return path
        give_up = pytest.fail if os.getenv("LABWATT_REQUIRE_TOOLS") else pytest.skip
        return give_up(f"{name} is not installed")

    return find
