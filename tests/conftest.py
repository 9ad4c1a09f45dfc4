import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Importing labwatt also turns the runtimes' telemetry off, before a test loads them.
from labwatt.cli.tuning import tune_process
from tests.support.shared import run_folder

tune_process()
# Otherwise OpenMP's idle threads spin, on cores that the other workers need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# These long files start first, so that no worker is left with one when the others have finished.
_STARTED_FIRST = ("test_demo.py", "test_manual.py", "test_spectra.py", "test_train.py")

settings.register_profile(
    "labwatt",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("labwatt")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since a worker often waits for a server's timers."""
    return (os.cpu_count() or 1) + 1


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in _STARTED_FIRST)
    # What has been collected lasts for the whole run, so the collector need not walk it again.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    """Keeps default audit logs and the compiled tree kernel out of the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CACHE_HOME", str(run_folder(tmp_path_factory) / "cache"))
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
