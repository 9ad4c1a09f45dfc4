import pytest

from tests.bridge.desk import Desk
from tests.bridge.patients import add_version_with_age_and_sex
from tests.support.bundles import add_version
from tests.support.servers import serving


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """`uti` has no age or sex. The other tasks have both, and are named for the age's unit."""
    add_version(folder := tmp_path_factory.mktemp("models"))
    for unit in ("years", "months", "weeks", "days", "hours"):
        add_version_with_age_and_sex(folder, task=unit, age_unit=unit)
    return folder


@pytest.fixture(scope="session")
def server(store):
    with serving(store) as running:
        yield running


@pytest.fixture(scope="session")
def gateway(server):
    with server.client() as client:
        yield client


@pytest.fixture
def desk(gateway, tmp_path):
    return Desk(gateway, tmp_path)
