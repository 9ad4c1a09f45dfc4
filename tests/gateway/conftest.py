import pytest

from tests.support.bundles import add_version
from tests.support.servers import serving


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    add_version(folder)
    add_version(folder, shift=1)
    return folder


@pytest.fixture(scope="module", params=["embedded", "split"])
def server(request, store):
    with serving(store, *["--split"] * (request.param == "split")) as service:
        yield service


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
