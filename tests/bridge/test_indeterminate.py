"""The LIS never gets a value for a specimen in the grey zone."""

from tests.bridge.desk import CORRECTION, FIRST, WITHDRAWN, Desk
from tests.bridge.lis import USUAL, oru
from tests.support.bundles import add_version
from tests.support.servers import serving


def test_an_indeterminate_specimen_gets_no_value_and_loses_an_earlier_one(tmp_path):
    add_version(tmp_path / "models", rule_out=0.2)
    with serving(tmp_path / "models") as server, server.client() as gateway:
        desk = Desk(gateway, tmp_path)
        [answer] = desk.send(oru("1", USUAL | {"WBC": "2"}, accession="A2"))
        assert (answer["status"], answer["value"]) == ("X", "")
        assert answer["notes"].startswith("Indeterminate: the probability 0.4502")

        assert desk.told(oru("2")) == [("F", FIRST)]
        assert desk.told(oru("3", CORRECTION, status="C", minute=9)) == [WITHDRAWN]
