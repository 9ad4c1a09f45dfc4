import os
import urllib.request
from datetime import UTC, datetime, time, timedelta

import numpy as np
import pytest

from labwatt.bundle.store import Store
from labwatt.gateway.audit.log import AuditLog
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.drift.counter import DriftCounter
from labwatt.gateway.drift.files import read_counts
from labwatt.gateway.drift.gauges import DriftGauges
from labwatt.gateway.kinds.kind import Reading
from labwatt.gateway.purpose import Purpose
from labwatt.gateway.version import ServedVersion, ServingPlan
from labwatt.workflows.drift import find_drift
from labwatt_client import pb
from tests.support.bundles import TASK, add_version
from tests.support.drift import MONDAY, days_of, save_days, specimens, trained_fields
from tests.support.servers import serving


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    add_version(folder := tmp_path_factory.mktemp("models"), fields=trained_fields())
    return Store(folder)


@pytest.fixture(scope="module")
def version(store):
    return ServedVersion(store, ServingPlan.read(store, TASK))


def noon(day):
    return datetime.combine(MONDAY + timedelta(day), time(12), UTC).timestamp()


def saved(folder):
    """The number of specimens in each file, with its day counted from MONDAY."""
    files = map(read_counts, folder.glob("drift/*/*.json"))
    return sorted(((each.day - MONDAY).days, each.specimens) for each in files)


@pytest.fixture
def count(version, tmp_path):
    now = [0.0]
    counter = DriftCounter(tmp_path, lambda: now[0])

    def count(*sizes, at, purpose=Purpose.CARE, is_last=False):
        now[0] = at
        for size in sizes:
            counter.note(version, purpose, Reading([], [], {"features": specimens(size, 1)}, size))
        counter.settle(is_last)
        return saved(tmp_path)

    return count


def test_no_file_ever_gains_fewer_than_ten_specimens(count):
    assert count(1, at=noon(0)) == []
    assert count(8, at=noon(1)) == []
    assert count(1, at=noon(2)) == [(2, 10)]
    assert count(9, at=noon(2) + 60) == [(2, 10)]
    assert count(3, at=noon(2) + 120) == [(2, 22)]
    assert count(10, at=noon(3)) == [(2, 22), (3, 10)]
    assert count(1, at=noon(3) + 60, is_last=True) == [(2, 22), (3, 10)]


def test_a_rare_fields_values_wait_until_there_are_ten(version, tmp_path):
    counter = DriftCounter(tmp_path, map(noon, range(3)).__next__)
    for with_ph in (1, 8, 2):
        rows = specimens(20, 1, ph_gaps=0)
        rows[with_ph:, 1] = np.nan
        counter.note(version, Purpose.CARE, Reading([], [], {"features": rows}, 20))
        counter.settle()
    days = [read_counts(path).counts_by_field["ph"] for path in sorted(tmp_path.glob("drift/*/*"))]
    assert [(sum(in_bins), gaps) for *in_bins, gaps in days] == [(0, 19), (0, 12), (11, 18)]


def test_a_rare_field_that_daily_restarts_lose_is_named(store, version, tmp_path):
    for day in range(7):
        counter = DriftCounter(tmp_path, lambda day=day: noon(day))
        rows = specimens(50, day, ph_gaps=0)
        rows[9:, 1] = np.nan
        counter.note(version, Purpose.CARE, Reading([], [], {"features": rows}, 50))
        counter.settle(is_last=True)
    assert "Most values of 'ph' were not counted" in find_drift(store, TASK, tmp_path).notices[0]


def test_a_busy_gateway_saves_rarely_but_loses_nothing_when_it_stops(count):
    assert count(20, at=noon(0)) == count(20, at=noon(0) + 1) == [(0, 20)]
    assert count(at=noon(0) + 2, is_last=True) == [(0, 40)]


def test_a_clock_that_is_put_back_loses_no_counts(count):
    count(10, at=noon(0))
    count(11, at=noon(1))
    assert count(12, at=noon(0)) == [(0, 10), (0, 12), (1, 11)]


@pytest.mark.parametrize("purpose", [each for each in Purpose if each is not Purpose.CARE])
def test_only_care_is_counted(count, purpose):
    assert count(50, at=noon(0), purpose=purpose) == []


def test_a_flood_is_sampled(count):
    assert count(*[100_000] * 6, at=noon(0)) == [(0, 400_000)]
    assert count(*[10_000] * 6, at=noon(0) + 10) == [(0, 430_000)]
    for second in range(11, 30):
        count(at=noon(0) + second)
    assert count(*[100_000] * 6, at=noon(0) + 30) == [(0, 830_000)]


def test_counts_wait_while_they_cannot_be_saved(count, tmp_path, caplog):
    (tmp_path / "drift").touch()
    assert count(10, at=noon(0)) == count(10, at=noon(0) + 60) == []
    assert caplog.messages == ["The counts for drift cannot be saved"]
    (tmp_path / "drift").unlink()
    assert count(at=noon(0) + 120) == [(0, 20)]


def test_counts_are_private_and_expire_with_the_log(version, tmp_path):
    save_days(tmp_path, version.bundle, days_of(2))
    old, recent = sorted(tmp_path.glob("drift/*/*"))
    os.utime(old, (0, 0))
    with AuditLog(AuditSettings(audit_dir=tmp_path, audit_retention_days=2)):
        assert saved(tmp_path) == [(1, 50)]
    assert [each.stat().st_mode & 0o077 for each in (recent, recent.parent)] == [0, 0]


def test_the_alerts_and_review_agree_on_every_day(store, version, tmp_path):
    days = days_of(10) + days_of(10, seed=2, wbc_times=2) + days_of(10, seed=3)
    save_days(tmp_path, version.bundle, days)
    clock = map(noon, range(len(days)))
    gauges, verdicts = DriftGauges(tmp_path, {TASK: version}, clock.__next__), []
    for day in range(len(days)):
        scores, _ = gauges.collect()
        verdicts.append(max(sample.value for sample in scores.samples) >= 1)
        report = find_drift(store, TASK, tmp_path, until=MONDAY + timedelta(day))
        assert verdicts[-1] == report.is_drifting
    assert any(verdicts) and not verdicts[-1]


def test_the_gauges_follow_new_counts_within_a_minute(version, tmp_path):
    clock = iter([noon(0), noon(0) + 1, noon(0) + 60])
    gauges = DriftGauges(tmp_path, {TASK: version}, clock.__next__)

    def counted():
        _, gauge = gauges.collect()
        return gauge.samples[0].value

    assert counted() == 0
    save_days(tmp_path, version.bundle, days_of(1))
    assert [counted(), counted()] == [0, 50]


def test_replicas_and_restarts_add_up_to_one_verdict(store, version, tmp_path):
    def send(server, rows, request_id=""):
        schema_hash = version.description.schema_hash
        packed = pb.PackedSpecimens(features=rows.tobytes(), schema_hash=schema_hash)
        with server.client() as client:
            client.predict(pb.PredictRequest(task=TASK, packed=packed, request_id=request_id))

    def page(server):
        with urllib.request.urlopen(server.metrics_url) as response:
            return response.read().decode()

    options = store.root, "--audit-dir", tmp_path
    with serving(*options) as one, serving(*options) as other:
        for zero in (
            'refusals_total{code="implausible_value",purpose="care",task="uti"}',
            'predictions_total{model="lean",purpose="care",task="uti"}',
            'indeterminates_total{model="lean",purpose="care",task="uti"}',
            'missing_values_total{field="ph",purpose="care",task="uti"}',
            'errors_total{code="UNAVAILABLE",task="uti"}',
            'drift_score{change="higher",field="wbc",task="uti"}',
        ):
            assert f"labwatt_{zero} 0.0" in page(one)
        send(one, specimens(60, 1, wbc_times=4))
        send(one, specimens(500, 2), request_id="loadtest")
        send(other, np.vstack([specimens(60, 3, wbc_times=4), np.float32([[-1, 6, 0]])]))
        assert one.metric("labwatt_predictions_total", purpose="care") == 60
        assert other.metric("labwatt_refusals_total", purpose="care") == 1
    with serving(*options) as restarted:
        assert restarted.metric("labwatt_drift_specimens") == 120
        assert restarted.metric("labwatt_drift_score", field="wbc", change="higher") >= 1
    assert find_drift(store, TASK, tmp_path).drifted_fields == ["wbc"]
