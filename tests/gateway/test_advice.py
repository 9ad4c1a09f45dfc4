from tests.support.bundles import add_version
from tests.support.released import released_store
from tests.support.servers import labwatt, serving


def test_status_advises_training_a_released_bundle_again(tmp_path):
    store = released_store(tmp_path)
    add_version(store, task="fresh")
    with serving(store) as server:
        shown = labwatt("status", "--server", server.address).stdout
    advice = [line for line in shown.splitlines() if line.startswith("Advice: ")]
    assert any("uti" in line and "again" in line for line in advice)
    assert not any("fresh" in line for line in advice)
