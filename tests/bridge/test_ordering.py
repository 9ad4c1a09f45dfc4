"""The answer that stands does not depend on the order in which messages arrive."""

from itertools import permutations

import pytest

from tests.bridge.desk import CORRECTED, CORRECTION, FIRST, WITHDRAWN, Desk
from tests.bridge.lis import USUAL, oru, with_field

CONFIRMATION = {"WBC": ("", "U")}


def standing(gateway, messages):
    """The value of the last answer, if each message is judged before the next comes."""
    desk, answers = Desk(gateway, None), [(None, None)]
    for message in messages:
        answers += desk.told(message)
    return answers[-1][1]


def wbc_history(*results):
    """A message for each result, a minute apart. The first has the rest of the panel too."""
    messages = [oru("0", USUAL | {"WBC": results[0]})]
    for minute, result in enumerate(results[1:], 1):
        messages.append(oru(minute, {"WBC": result}, minute=minute))
    return messages


@pytest.mark.parametrize(
    "results",
    [
        [("2", "P"), ("", "U")],
        [("12", "P"), ("2", "P"), ("", "U")],
        [("", "I"), ("2", "P"), ("", "U")],
        [("12", "P"), ("", "U"), ("2", "P"), ("", "U")],
        [("12", "P"), ("", "U"), ("2", "C")],
    ],
)
def test_a_confirmation_is_of_the_last_value_before_it(gateway, results):
    messages = [
        with_field(message, "OBR", 22, f"2026010112{minute:02}")
        for minute, message in enumerate(wbc_history(*results))
    ]
    for arrival in permutations(messages):
        assert standing(gateway, arrival) == CORRECTED, arrival


def test_a_confirmed_rerun_replaces_a_final_value(gateway):
    messages = wbc_history(("12", "F"), ("2", "P"), ("", "U"))
    assert standing(gateway, messages) == CORRECTED
    assert FIRST not in {standing(gateway, arrival) for arrival in permutations(messages)}


def test_a_late_confirmation_does_not_confirm_a_newer_value(gateway):
    first, confirmation, newer = wbc_history(("12", "P"), ("", "U"), ("2", "P"))
    assert standing(gateway, [first, newer, confirmation]) != CORRECTED


def test_with_equal_times_a_value_after_its_confirmation_is_disputed(desk):
    assert desk.told(oru("1", USUAL | {"WBC": ("12", "P")}), oru("2", CONFIRMATION)) == [
        ("F", FIRST)
    ]
    assert desk.told(oru("3", {"WBC": ("2", "P")})) == [WITHDRAWN]


def timed(message, reported, sent):
    return with_field(with_field(message, "OBR", 22, reported), "MSH", 7, sent)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        # The clocks go back, east and west of Greenwich and on it.
        (("202610250250", "202610250250+0200"), ("202610250210", "202610250210+0100")),
        (("202611010150", "202611010150-0400"), ("202611010110", "202611010110-0500")),
        (("202610250150", "202610250150+0100"), ("202610250110", "202610250110+0000")),
        # A report is made before a change and sent after it.
        (("202610250250", "202610250205+0100"), ("202610250210", "202610250210+0100")),
        (("202603290150", "202603290150+0100"), ("202603290155", "202603290305+0200")),
        # OBR-22 stays as it was.
        (("202603290150", "202603290150+0100"), ("202603290150", "202603290305+0200")),
        # Only one OBR-22 has a zone, and the earlier report is sent last.
        (("202606011000", "202606011200+1000"), ("202606011100+1000", "202606011100+1000")),
        (("202606011000-0500", "202606011200-0500"), ("202606011100", "202606011100-0500")),
    ],
)
@pytest.mark.parametrize("status", ["F", "C"])
def test_a_time_with_no_zone_is_in_the_zone_of_the_message(gateway, earlier, later, status):
    first = timed(oru("1", status=status), *earlier)
    second = timed(oru("2", USUAL | {"WBC": "2"}, status=status), *later)
    assert standing(gateway, [first, second]) == CORRECTED
    assert standing(gateway, [second, first]) != FIRST


def on_another_day(message, day="20260102"):
    return with_field(message, "OBR", 7, f"{day}1100")


@pytest.mark.parametrize(
    ("results", "status"), [(USUAL, "C"), (CORRECTION, "C"), (USUAL | CORRECTION, "F")]
)
@pytest.mark.parametrize("day", ["20260102", "20250101"])
def test_a_correction_of_both_patient_and_day_withdraws_the_first_patients(
    desk, results, status, day
):
    desk.send(oru("1"))
    correction = on_another_day(oru("2", results, patient="P2", status=status, minute=1), day)
    assert desk.told_whom(correction) == [("P1", *WITHDRAWN), ("P2", "X", "")]
    wrong = oru("3", {"WBC": ("12", "W")}, status="C", minute=2)
    whole = on_another_day(oru("4", patient="P2", status="C", minute=3), day)
    assert desk.told_whom(wrong, whole) == [("P2", "F", FIRST)]


def test_a_late_original_for_the_wrong_patient_and_day_is_not_scored(desk):
    desk.send(on_another_day(oru("2", patient="P2", status="C", minute=1)))
    # The specimen is older than this run of the bridge, which may have forgotten an answer to P1.
    assert desk.told_whom(oru("1")) == [("P2", *WITHDRAWN), ("P1", *WITHDRAWN)]


def test_such_an_original_is_only_refused_if_the_bridge_can_have_forgotten_nothing(desk):
    desk.clock.seconds += 10 * 86_400
    desk.send(on_another_day(oru("2", patient="P2", status="C", minute=1), "20270109"))
    told = desk.told_whom(on_another_day(oru("1"), "20270108"))
    assert told[-1] == ("P1", "X", "")


@pytest.mark.parametrize("status", ["F", "M", "W"])
@pytest.mark.parametrize("is_purged", [False, True])
def test_one_order_under_another_patient_and_day_is_withdrawn(desk, status, is_purged):
    desk.send(oru("1"))
    if is_purged:
        desk.purge()
    moved = on_another_day(oru("2", patient="P2", status=status, minute=1), "20250101")
    first, *_ = desk.told_whom(moved)
    assert first == ("P2" if is_purged else "P1", "W" if status == "W" else "D", '""')


def ordered_as(placer, message):
    return with_field(message, "OBR", 2, placer)


@pytest.mark.parametrize("status", ["C", "M"])
def test_a_corrected_order_under_a_new_placer_number_withdraws_the_first_patients(desk, status):
    desk.send(oru("1"))
    correction = ordered_as("PL2", on_another_day(oru("2", patient="P2", status=status, minute=1)))
    assert desk.told_whom(correction) == [("P1", *WITHDRAWN), ("P2", "X", "")]


@pytest.mark.parametrize("results", [USUAL, USUAL | {"PH": ("6", "C")}, USUAL | {"XYZ": '""'}])
def test_a_number_that_is_used_again_disturbs_nobody(gateway, results):
    reused = ordered_as("PL2", on_another_day(oru("2", results, patient="P2", minute=1)))
    for arrival in permutations([oru("1"), reused]):
        desk = Desk(gateway, None)
        answers = desk.told_whom(arrival[0]) + desk.told_whom(arrival[1])
        assert sorted(answers) == [("P1", "F", FIRST), ("P2", "F", FIRST)]


def test_a_number_that_is_used_again_is_corrected_apart(desk):
    desk.send(oru("1"), ordered_as("PL2", on_another_day(oru("2", patient="P2", minute=1))))
    correction = on_another_day(oru("3", CORRECTION, patient="P2", status="C", minute=2))
    assert desk.told_whom(ordered_as("PL2", correction)) == [("P2", "C", CORRECTED)]
    desk.purge()
    next_year = on_another_day(oru("4", patient="P3", status="C", minute=3), "20270101")
    assert desk.told_whom(ordered_as("PL3", next_year)) == [("P3", "C", FIRST)]


def test_a_placer_number_that_copies_the_accession_is_used_again_with_it(desk):
    desk.send(ordered_as("A1", oru("1")))
    reused = ordered_as("A1", on_another_day(oru("2", patient="P2", minute=1)))
    assert desk.told_whom(reused) == [("P2", "F", FIRST)]


@pytest.mark.parametrize("placer", ["0", "0000", "NA", "n/a", "None", "-"])
def test_a_placeholder_is_no_placer_number(desk, placer):
    desk.send(ordered_as(placer, oru("1")))
    reused = ordered_as(placer, on_another_day(oru("2", patient="P2", minute=1)))
    assert desk.told_whom(reused) == [("P2", "F", FIRST)]


@pytest.mark.parametrize("is_purged", [False, True])
def test_both_numbers_may_be_used_again_months_later(desk, is_purged):
    desk.send(oru("1"))
    if is_purged:
        desk.purge()
    reused = on_another_day(oru("2", patient="P2"), "20260401")
    assert desk.told_whom(with_field(reused, "MSH", 7, "202604011200")) == [("P2", "F", FIRST)]


def test_the_same_specimen_under_another_patient_is_withdrawn_months_later(desk):
    desk.send(oru("1"))
    desk.purge()
    moved = with_field(oru("2", patient="P2"), "MSH", 7, "202604011200")
    assert desk.told_whom(moved) == [("P2", *WITHDRAWN)]
