"""The bridge carries on from a configuration and a queue of format version 1.

The released bridge wrote `bridge/queue.sqlite` from synthetic messages. Never write it again.
Each accession is named for its state, and its patient's id is `P-` and that name.

    TOLD1 to TOLD4  a prediction was delivered
    PURGED          a prediction was delivered, and the accession was then purged
    REJECTED        the LIS rejected a prediction
    QUEUED          a prediction waits for the LIS
    REFUSED         a refusal waits for the LIS
    WRONG           a prediction was delivered, and its withdrawal waits for the LIS
    OPEN            only a preliminary WBC has come, so nothing has been answered
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.bridge.lis import USUAL, listening, oru, segments, send
from tests.bridge.patients import add_version_with_age_and_sex, shown_probability
from tests.support.servers import eventually, labwatt, running, serving

RELEASED = Path(__file__).parent / "bridge"
ERASED = '""'


def message(accession, results=USUAL, minute=0, **changes):
    """With no other argument, the very message that the released bridge took."""
    patient = f"P-{accession}"
    return oru(f"{accession}-{minute}", results, accession, patient, minute=minute, **changes)


def stored_answers(folder):
    """By control id: the state and the bytes, read without labwatt."""
    with closing(sqlite3.connect(folder / "queue.sqlite")) as queue:
        rows = queue.execute("SELECT control_id, state, message FROM answers ORDER BY number")
        return {control_id: (state, data) for control_id, state, data in rows}


class Upgraded:
    """Today's bridge on a copy of the released files, once it has delivered what was queued."""

    def __init__(self, folder, before, bridge, lis):
        self.folder, self.before, self.port, self.lis = folder, before, bridge.port, lis
        eventually(lambda: len(lis.received) == 3)
        self.delivered_at_start = list(lis.received)

    def answer_to(self, *messages):
        """The accession, status and value of the next answer."""
        count = len(self.lis.received)
        for each in messages:
            assert send(self.port, each) == "AA"
        [answer] = eventually(lambda: self.lis.answers()[count:])
        return answer["accession"], answer["status"], answer["value"]


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    add_version_with_age_and_sex(store := tmp_path_factory.mktemp("models"))
    folder = tmp_path_factory.mktemp("queue")
    shutil.copyfile(RELEASED / "queue.sqlite", folder / "queue.sqlite")
    before = stored_answers(folder)
    with serving(store) as gateway, listening() as lis:
        config = folder / "lis.toml"
        config.write_text((RELEASED / "lis.toml").read_text().replace("2576", str(lis.port)))
        options = "--queue", folder, "--server", gateway.address, "--port=0"
        with running("bridge", config, *options) as bridge:
            yield Upgraded(folder, before, bridge, lis)


def test_every_answer_is_kept_and_those_that_waited_are_delivered_unchanged(upgraded):
    waited = [data for state, data in upgraded.before.values() if state == "queued"]
    assert upgraded.delivered_at_start == waited
    after = stored_answers(upgraded.folder)
    assert len(upgraded.before) == 9
    assert all(after[control_id][1] == data for control_id, (_, data) in upgraded.before.items())


def test_a_rejected_answer_can_be_sent_again(upgraded):
    labwatt("bridge", "--queue", upgraded.folder, "--resend", "all")
    [rejected] = [data for state, data in upgraded.before.values() if state == "rejected"]
    eventually(lambda: rejected in upgraded.lis.received)


def test_a_resend_is_known_and_an_open_panel_is_completed(upgraded):
    resends = message("TOLD4"), message("TOLD4", minute=1), message("PURGED", minute=1)
    rest = message("OPEN", {"WBC": ("", "U"), "PH": "6", "NIT": "positive"}, minute=1)
    assert upgraded.answer_to(*resends, rest) == ("OPEN", "F", shown_probability())


def test_what_was_told_is_corrected_from_the_stored_values(upgraded):
    correction = message("TOLD1", {"WBC": "2"}, minute=2, status="C")
    assert upgraded.answer_to(correction) == ("TOLD1", "C", shown_probability(wbc=2))


@pytest.mark.parametrize("accession", ["TOLD2", "PURGED"])
def test_what_was_told_is_withdrawn(upgraded, accession):
    wrong = message(accession, {"WBC": ("12", "W")}, minute=2, status="C")
    assert upgraded.answer_to(wrong) == (accession, "W", ERASED)


def test_what_was_told_follows_a_corrected_patient_and_a_cancelled_order(upgraded):
    patient = "PID|||P-TOLD3^^^H^MR||Doe^John||19700615|M"
    answer = upgraded.answer_to(segments("ADT^A08", patient, minute=2))
    assert answer == ("TOLD3", "C", shown_probability(age=55, male=True))
    answer = upgraded.answer_to(segments("ORM^O01", patient, "ORC|CA|PL1", minute=3))
    assert answer == ("TOLD3", "D", ERASED)
