import pytest

from tests.support.bundles import add_version
from tests.support.servers import serving


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    add_version(folder)
    return folder


@pytest.fixture(scope="module")
def server(store):
    with serving(store, "--meter=none") as service:
        yield service
