"""The metrics port's paths, and what it says of certificates and disks."""

import shutil
import ssl
import time
import urllib.error
import urllib.request

import pytest

from labwatt.service.listen import ListenSettings
from labwatt.service.metrics import metrics_endpoint
from labwatt.service.upkeep import CertificateGauges, DiskGauges
from tests.support.certificates import Authority

DAY_SECONDS = 86_400


def values(collector, label):
    samples = [sample for family in collector.collect() for sample in family.samples]
    return {(sample.name.split("_")[2], sample.labels[label]): sample.value for sample in samples}


def test_only_the_known_paths_answer_and_the_ports_own_certificate_is_shown(tmp_path, capsys):
    authority = Authority(tmp_path)
    cert, key = authority.issue("gateway")
    trust = ssl.create_default_context(cafile=authority.path)
    with metrics_endpoint(ListenSettings(metrics_port=0, tls_cert=cert, tls_key=key), []):
        site = capsys.readouterr().out.split()[-1].removesuffix("/metrics")

        def get(path):
            with urllib.request.urlopen(site + path, context=trust) as page:
                return page.read().decode()

        assert get("/readyz?verbose") == get("/livez") == ""
        assert f'expiry_timestamp_seconds{{file="{cert}",subject="CN=gateway"}}' in get("/metrics")
        for path in ("/", "/healthz", "/metrics/more", "/readyz/"):
            with pytest.raises(urllib.error.HTTPError, match="404") as caught:
                get(path)
            caught.value.close()


def test_each_certificate_of_a_chain_is_shown_and_a_broken_file_costs_no_scrape(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("gateway")
    cert.write_bytes(key.read_bytes() + cert.read_bytes() + authority.path.read_bytes())
    gauges = CertificateGauges(lambda: [cert, cert, None, key, tmp_path / "absent"])
    found = values(gauges, "subject")
    assert {subject for _, subject in found} == {"CN=gateway", "CN=ca"}
    assert found["expiry", "CN=gateway"] == pytest.approx(time.time() + DAY_SECONDS, abs=600)
    assert found["expiry", "CN=ca"] - found["start", "CN=ca"] == DAY_SECONDS + 3600


def test_a_disk_is_shown_while_its_folder_is_there(tmp_path):
    found = values(DiskGauges("audit", tmp_path), "use")
    assert 0 < found["free", "audit"] < found["size", "audit"] == shutil.disk_usage(tmp_path).total
    assert not values(DiskGauges("audit", tmp_path / "unmounted"), "use")
