import pytest

from tests.support.bundles import add_version


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    """Version 1 is live, and version 2 was never promoted."""
    folder = tmp_path_factory.mktemp("models")
    add_version(folder)
    add_version(folder, shift=1)
    return folder
