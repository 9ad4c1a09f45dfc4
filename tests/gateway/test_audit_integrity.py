"""The audit log shows tampering, survives the loss of its files, and replays honestly."""

import hashlib
import json
import re
import shutil

import pytest
from typer.testing import CliRunner

from labwatt.cli.main import build_app
from labwatt.core.errors import UnavailableError
from labwatt.gateway.audit import replay
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.kinds.registry import kind_for
from labwatt.gateway.kinds.table import TableKind
from labwatt.gateway.local import LocalClient
from labwatt.lab.guard.findings import FieldsByRow
from labwatt.lab.schema import Schema
from labwatt_client import predict_request, specimen
from tests.support.bundles import FIELDS, TASK, VALUES, request
from tests.support.released import released_audit_folder
from tests.support.servers import eventually

REPRODUCED = "inputs confirmed, answer reproduced"


def audit(*arguments):
    """Runs `labwatt audit` in this process, and returns its exit status and output."""
    result = CliRunner().invoke(build_app(["audit"]), ["audit", *map(str, arguments)])
    return result.exit_code, result.output


def answer(store, folder, ids=("S1",), **settings):
    with LocalClient(store, AuditSettings(audit_dir=folder, **settings)) as local:
        for specimen_id in ids:
            local.predict(predict_request(TASK, [specimen(specimen_id, VALUES)]))


def replayed(store, folder, *options, specimen_id="S1"):
    """The exit status of a replay with the true inputs, and what it found for each answer."""
    inputs = folder.parent / "inputs.csv"
    inputs.write_text(f"id,wbc,ph,nitrite\n{specimen_id},12,6,positive\n")
    where = "--audit-dir", folder, "--models", store, "--inputs", inputs
    status, output = audit(specimen_id, *where, "--json", *options)
    return status, json.loads(output)


def verdicts(store, folder, *options, **which):
    status, answers = replayed(store, folder, *options, **which)
    return status, [each["check"] for each in answers]


@pytest.fixture(scope="module")
def three_answers(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    answer(store, folder, ["S1", "S2", "S3"])
    return folder


@pytest.fixture
def log(three_answers, tmp_path):
    """A copy of a file with three records, for a test to change."""
    (path,) = shutil.copytree(three_answers, tmp_path / "audit").glob("*.jsonl")
    return path


def lines_of(path):
    return path.read_text().lstrip("\n").splitlines(keepends=True)


def chained_afresh(lines):
    """Works each `chain` out as the manual describes it, as someone without the key could."""
    previous, rewritten = "", []
    for line in lines:
        body, ending = line.rsplit(',"chain":"', 1)
        previous = hashlib.sha256((previous + body).encode()).hexdigest()
        rewritten.append(f'{body},"chain":"{previous}{ending[64:]}')
    return rewritten


def stripped(lines):
    return [re.sub(r',"chain":.*', "}", line) for line in lines]


def renumbered(lines):
    return [line.replace('"format_version":2', '"format_version":1') for line in stripped(lines)]


def as_format_1(lines):
    return [line.replace('"purpose":"care",', "") for line in renumbered(lines)]


def test_an_untouched_log_passes_and_its_last_digest_is_printed(log):
    lines = lines_of(log)
    assert chained_afresh(lines) == lines
    status, output = audit("--check", "--audit-dir", log.parent)
    assert status == 0
    assert f"3 records, intact, last digest {json.loads(lines[-1])['chain']}" in output


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"caller":"', '"caller":"x'),
        ('"time":"2', '"time":"1'),
        ('"cutoff":0.5', '"cutoff":0.4'),
        ('"purpose":"care"', '"purpose":"trial"'),
        ('"key_id":"', '"key_id":"0'),
    ],
)
def test_an_edited_record_is_found_and_never_called_reproduced(store, log, position, old, new):
    lines = lines_of(log)
    lines[position] = lines[position].replace(old, new)
    log.write_text("".join(lines))
    status, output = audit("--check", "--audit-dir", log.parent)
    assert (status, re.findall(r"Line (\d)", output)) == (1, [str(position + 1)])
    found = verdicts(store, log.parent, specimen_id=f"S{position + 1}")
    assert found == (1, ["the record is NOT as it was written"])


TAMPERINGS = {
    "first removed": lambda lines: lines[1:],
    "middle removed": lambda lines: lines[::2],
    "swapped": lambda lines: [lines[0], lines[2], lines[1]],
    "repeated": lambda lines: [*lines, lines[-1]],
    "cut short": lambda lines: [*lines[:2], lines[2][:100]],
    "unchained line added": lambda lines: [*lines, *as_format_1(lines[:1])],
    "made to look like format 1": as_format_1,
    "removed and chained afresh": lambda lines: chained_afresh(lines[::2]),
}


@pytest.mark.parametrize("name", TAMPERINGS)
def test_other_tampering_is_found(log, name):
    log.write_text("".join(TAMPERINGS[name](lines_of(log))))
    status, output = audit("--check", "--audit-dir", log.parent)
    assert (status, "NOT INTACT" in output) == (1, True)


@pytest.mark.parametrize("disguise", [stripped, renumbered, as_format_1])
def test_a_file_cannot_pass_for_one_of_format_1(store, log, disguise):
    first, *later = lines_of(log)
    log.write_text(first if disguise is as_format_1 else "")
    log.with_name("audit-1.jsonl").write_text("".join(disguise(later)))
    status, output = audit("--check", "--audit-dir", log.parent)
    assert (status, "audit-1.jsonl: 2 records, NOT INTACT" in output) == (1, True)
    found = verdicts(store, log.parent, specimen_id="S2")
    assert found == (1, ["the record is NOT as it was written"])


def test_a_file_of_format_1_may_come_before_chained_ones(log):
    log.with_name("audit-1.jsonl").write_text("".join(as_format_1(lines_of(log))))
    assert audit("--check", "--audit-dir", log.parent)[0] == 0


def test_records_under_an_unknown_key_are_not_called_intact(log):
    forged = [re.sub(r'"key_id":"\w+"', '"key_id":"0badc0de"', line) for line in lines_of(log)]
    log.write_text("".join(chained_afresh(forged)))
    status, output = audit("--check", "--audit-dir", log.parent)
    assert (status, "intact" in output, "0badc0de" in output) == (1, False, True)
    assert "may be forged" in audit("S1", "--audit-dir", log.parent)[1]


def test_a_key_beside_the_log_is_not_trusted_by_a_site_that_names_its_own(log, tmp_path):
    (tmp_path / "own").write_text("the site's own key" * 2)
    assert audit("--check", "--audit-dir", log.parent, "--audit-key-file", tmp_path / "own")[0] == 1


def test_a_default_key_that_is_emptied_in_use_is_kept(store, tmp_path):
    folder = tmp_path / "audit"
    with LocalClient(store, AuditSettings(audit_dir=folder)) as local:
        local.predict(request())
        (folder / "digest.key").write_text("")
    assert verdicts(store, folder) == (0, [REPRODUCED])


def test_a_released_log_is_named_as_unchained(tmp_path):
    status, output = audit("--check", "--audit-dir", released_audit_folder(tmp_path))
    assert (status, "unchained" in output, "intact" in output) == (0, True, False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"label":"positive"', '"label":"negative"'),
        ('"score":0.', '"score":0.0'),
        (":0.5,", ":0.4,"),
    ],
)
def test_an_answer_that_the_model_does_not_give_is_not_reproduced(store, log, old, new):
    first, unchained = as_format_1(lines_of(log))[0], log.with_name("audit-1.jsonl")
    log.unlink()
    unchained.write_text(first)
    assert verdicts(store, log.parent) == (0, [REPRODUCED])
    unchained.write_text(first.replace(old, new))
    assert verdicts(store, log.parent) == (
        1,
        ["inputs confirmed, but the answer is NOT reproduced"],
    )


@pytest.mark.parametrize(
    ("field", "stricter", "verdict"),
    [
        (0, {"plausible_max": 10}, "inputs confirmed, but today's checks refuse this specimen"),
        (2, {"words": ("no", "maybe")}, "today's checks refuse these inputs before"),
    ],
)
def test_a_replay_says_when_todays_checks_refuse(store, log, monkeypatch, field, stricter, verdict):
    fields = list(FIELDS)
    fields[field] = fields[field].model_copy(update=stricter)

    def stricter_kind(spec):
        return kind_for(spec.model_copy(update={"inputs": Schema(fields=tuple(fields))}))

    monkeypatch.setattr(replay, "kind_for", stricter_kind)
    status, (found,) = replayed(store, log.parent)
    assert (status, found["check"].startswith(verdict)) == (1, True)
    assert fields[field].name in found["check_reason"]


def test_other_inputs_are_not_blamed_for_certain_on_an_earlier_releases_record(store, log):
    first = re.sub(r'"digest":"\w+"', '"digest":"other"', as_format_1(lines_of(log))[0])
    log.with_name("audit-1.jsonl").write_text(first)
    log.unlink()
    status, (found,) = replayed(store, log.parent)
    assert (status, found["check"]) == (1, "these are NOT the inputs that were sent")
    assert "earlier release" in found["check_reason"]


def test_each_record_is_checked_with_its_own_key(store, tmp_path):
    folder, old, new = tmp_path / "audit", tmp_path / "old", tmp_path / "new"
    for key in (old, new):
        key.write_text(key.name * 20)
        answer(store, folder, audit_key_file=key)
    with_old, with_new = ("--audit-key-file", old), ("--audit-key-file", new)
    assert verdicts(store, folder, *with_old, *with_new) == (0, [REPRODUCED, REPRODUCED])
    assert verdicts(store, folder, *with_old) == (0, [REPRODUCED, "could not be checked"])
    assert verdicts(store, folder) == (1, ["could not be checked"] * 2)
    assert audit("--check", "--audit-dir", folder, *with_new)[1].count("were not checked") == 1
    assert not list(folder.glob("*.key*"))


def test_a_default_key_that_is_replaced_in_use_is_kept(store, tmp_path):
    folder = tmp_path / "audit"
    with LocalClient(store, AuditSettings(audit_dir=folder)) as local:
        local.predict(request())
        (folder / "new").write_text("another key" * 4)
        (folder / "new").replace(folder / "digest.key")
        eventually(lambda: len(list(folder.glob("*.key"))) == 2)
        eventually(lambda: local.predict(request()) and len(key_ids(store, folder)) == 2)
    assert set(verdicts(store, folder)[1]) == {REPRODUCED}


def key_ids(store, folder):
    return {each["key_id"] for each in replayed(store, folder)[1]}


def answered(local):
    try:
        return local.predict(request())
    except UnavailableError:
        return None


def replace_by_a_copy(folder):
    (path,) = folder.glob("*.jsonl")
    shutil.copy(path, folder / "copy")
    (folder / "copy").replace(path)


LOSSES = {
    # It is moved first, because the gateway could put its key back while it is being emptied.
    "folder deleted": lambda folder: shutil.rmtree(folder.rename(folder.with_name("gone"))),
    "key deleted": lambda folder: (folder / "digest.key").unlink(),
    "file emptied": lambda folder: next(folder.glob("*.jsonl")).write_text(""),
    "file replaced": replace_by_a_copy,
}


@pytest.mark.parametrize("loss", LOSSES)
def test_no_answer_leaves_without_a_line_and_a_key(store, tmp_path, loss):
    folder = tmp_path / "audit"
    with LocalClient(store, AuditSettings(audit_dir=folder)) as local:
        local.predict(request())
        key = (folder / "digest.key").read_bytes()
        LOSSES[loss](folder)
        response = eventually(lambda: answered(local))
        assert (folder / "digest.key").read_bytes() == key
        _, found = replayed(store, folder)
    assert (found[-1]["request_id"], found[-1]["check"]) == (response.request_id, REPRODUCED)


def test_no_answer_leaves_while_a_key_that_is_kept_apart_is_missing(store, tmp_path):
    key = tmp_path / "secret"
    key.write_text("a key that is kept apart" * 2)
    with LocalClient(store, AuditSettings(audit_dir=tmp_path / "log", audit_key_file=key)) as local:
        key.rename(tmp_path / "away")
        with pytest.raises(UnavailableError, match="restore its key"):
            local.predict(request())
        (tmp_path / "away").rename(key)
        eventually(lambda: answered(local))


def test_a_record_names_notable_fields_but_no_value(store, tmp_path, monkeypatch):
    read = TableKind.read_rows

    def read_and_find_more(kind, calls):
        reading = read(kind, calls)
        reading.findings.extreme = FieldsByRow({1: ["wbc"]})
        reading.findings.dropped = FieldsByRow({1: ["nitrite"]})
        return reading

    monkeypatch.setattr(TableKind, "read_rows", read_and_find_more)
    specimens = [specimen("plain", VALUES), specimen("odd", VALUES | {"wbc": 987.25, "ph": None})]
    with LocalClient(store, AuditSettings(audit_dir=tmp_path)) as local:
        local.predict(predict_request(TASK, specimens))
    (line,) = lines_of(next(tmp_path.glob("*.jsonl")))
    plain, odd = json.loads(line)["specimens"]
    notable = {"missing_fields": ["ph"], "extreme_fields": ["wbc"], "dropped_fields": ["nitrite"]}
    assert odd.items() >= notable.items()
    assert not plain.keys() & notable.keys()
    assert "987.25" not in line
    assert "missing  ph\nextreme  wbc\ndropped  nitrite" in audit("odd", "--audit-dir", tmp_path)[1]
