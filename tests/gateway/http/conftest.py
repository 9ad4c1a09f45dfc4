import shutil

import pytest

from tests.support.bundles import add_version
from tests.support.servers import serving


@pytest.fixture(scope="package")
def server(store, tmp_path_factory):
    """Serves `uti`; `never`, whose probability is 0; and `grey`, which has a grey zone."""
    folder = shutil.copytree(store, tmp_path_factory.mktemp("http") / "models")
    add_version(folder, task="never", shift=-1000)
    add_version(folder, task="grey", rule_out=0.1)
    audit = folder.with_name("audit")
    with serving(folder, "--http-port=0", f"--audit-dir={audit}") as service:
        service.audit = audit
        yield service
