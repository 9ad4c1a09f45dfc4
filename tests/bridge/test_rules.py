"""What the LIS is told, for each way in which results arrive. The gateway is a real one."""

import pytest
from grpc import StatusCode

from labwatt.bridge.delivery_state import DeliveryState
from labwatt.bridge.interventions import resend
from labwatt.core.errors import NotFoundError
from labwatt_client import CallError, Client
from tests.bridge.desk import CORRECTED, CORRECTION, FIRST, Desk
from tests.bridge.lis import USUAL, oru


def test_a_resend_yields_no_second_result_even_after_the_purge(desk, tmp_path):
    assert desk.told(oru("1")) == [("F", FIRST)]
    assert desk.told(oru("1"), oru("1", minute=5), oru("2")) == []
    desk.purge()
    assert desk.told(oru("1")) == desk.told(oru("3")) == []
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("queue*"))
    assert not any(text in stored for text in (b"Doe", b"positive", b"1980", b"P1^"))


def test_a_correction_is_scored_again_and_a_late_original_does_not_undo_it(desk):
    desk.send(oru("1"))
    assert desk.told(oru("2", CORRECTION, status="C", minute=9)) == [("C", CORRECTED)]
    assert desk.told(oru("1"), oru("3")) == []


def test_a_correction_after_the_purge_withdraws_until_the_whole_panel_comes(desk):
    desk.send(oru("1"))
    desk.purge()
    assert desk.told(oru("2", CORRECTION, status="C", minute=9)) == [("D", '""')]
    assert desk.told(oru("3", USUAL | CORRECTION, status="C", minute=10)) == [("C", CORRECTED)]


@pytest.mark.parametrize(
    ("results", "status", "ours"),
    [({"PH": ("", "D")}, "C", "D"), ({}, "X", "D"), ({"WBC": ("12", "W")}, "C", "W")],
)
def test_a_deleted_or_wrong_result_withdraws_or_cancels_ours(desk, results, status, ours):
    desk.send(oru("1"))
    assert desk.told(oru("2", results, status=status, minute=1)) == [(ours, '""')]
    assert (
        desk.told(oru("3", accession="A2"), oru("4", results, "A2", status=status, minute=1)) == []
    )


@pytest.mark.parametrize("results", [{"WBC": ("12", "W")}, {"PH": ("", "D")}, CORRECTION])
@pytest.mark.parametrize("purged", [False, True])
def test_a_resend_with_a_new_id_and_time_undoes_nothing(desk, results, purged):
    desk.send(oru("1"))
    assert desk.told(oru("2", results, status="C", minute=1))
    if purged:
        desk.purge()
    assert desk.told(oru("3", minute=2), oru("4", results, status="C", minute=3)) == []


def test_an_earlier_correction_again_may_be_a_resend_or_a_third_so_neither_stands(desk):
    desk.send(oru("1"), oru("2", CORRECTION, status="C", minute=1))
    desk.send(oru("3", {"WBC": ("30", "C")}, status="C", minute=2))
    assert desk.told(oru("4", CORRECTION, status="C", minute=3)) == [("D", '""')]


def test_a_late_original_of_a_corrected_day_is_no_new_specimen(desk):
    correction = oru("2", USUAL | CORRECTION, status="C", minute=9)
    assert desk.told(correction.replace(b"202601011100", b"202512312350")) == [("C", CORRECTED)]
    assert desk.told(oru("1")) == []


def test_a_changed_final_result_after_the_purge(desk):
    desk.send(oru("1"))
    desk.purge()
    assert desk.told(oru("2", USUAL | {"WBC": "2"}, minute=9)) == [("C", CORRECTED)]


def test_a_cancellation_under_another_patient_id(desk):
    desk.send(oru("1"))
    assert desk.told(oru("2", {}, patient="MERGED", status="X", minute=1)) == [("D", '""')]


def test_a_correction_under_an_unknown_code_holds_until_it_is_configured(desk):
    desk.send(oru("1"))
    correction = oru("2", {"5821-4": ("2", "C")}, status="C", minute=1)
    [answer] = desk.send(correction)
    assert answer["status"] == "D" and "5821-4" in answer["notes"]
    assert desk.restarted(rule='ignore = ["5821-4"]').told(correction) == [("P", FIRST)]


def test_a_prediction_that_is_withdrawn_before_it_leaves_is_not_sent(desk):
    desk.take(oru("1"))
    assert desk.told(oru("2", {"WBC": ("12", "W")}, status="C", minute=1)) == [("W", '""')]


def test_what_replaces_a_rejected_withdrawal_also_erases(desk):
    desk.send(oru("1"))
    desk.send(oru("2", {"WBC": ("x", "C")}, status="C", minute=1), rejection="AR")
    assert desk.told(oru("3", {"WBC": ("y", "C")}, status="C", minute=2)) == [("D", '""')]


def test_the_lis_has_not_heard_a_silent_trials_answers(gateway, tmp_path):
    trial = Desk(gateway, tmp_path, port=None)
    trial.send(oru("1"), oru("2", accession="A2"))
    desk = trial.restarted()
    assert desk.told(oru("1"), oru("3", {}, "A2", status="X", minute=1)) == []
    assert desk.told(oru("4", CORRECTION, status="C", minute=1)) == [("F", CORRECTED)]


def test_values_never_move_between_patients(desk):
    desk.send(oru("1"))
    answers = desk.send(oru("2", patient="P2", minute=1))
    assert [(each["patient"], each["status"]) for each in answers] == [("P1", "D"), ("P2", "X")]
    answers = desk.send(oru("3", {"WBC": ("12", "W")}, status="C", minute=2))
    assert [(each["patient"], each["value"]) for each in answers] == [("P2", FIRST)]


def test_a_panel_in_parts_is_scored_when_complete(desk):
    assert desk.told(oru("1", {"WBC": ("12", "F"), "NIT": "negative"}, status="P")) == []
    assert desk.told(oru("2", {"NIT": ("positive", "F")}, status="P", minute=1)) == []
    assert desk.told(oru("3", {"PH": "6"}, minute=2)) == [("F", FIRST)]


def test_a_panel_that_stays_incomplete_times_out_as_a_refusal(gateway, tmp_path):
    desk = Desk(gateway, tmp_path, "wait_minutes = 10")
    desk.take(oru("1", {"WBC": "12"}))
    desk.clock.seconds += 599
    assert desk.send() == []
    desk.clock.seconds += 2
    [answer] = desk.send()
    assert answer["status"] == "X" and "no final result for nitrite" in answer["notes"]


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        (USUAL | {"NIT": "a\\F\\b"}, "nitrite is 'a|b'"),
        (USUAL | {"WBC": "clotted"}, "wbc is required"),
        ({"WBC": "12", "NIT": "positive", "UPH": "6"}, "ph may have come as UPH"),
        (USUAL | {"WBC": "12~40"}, "not clear which result"),
    ],
)
def test_a_refusal_goes_back_with_its_reason(desk, results, reason):
    [answer] = desk.send(oru("1", results))
    assert (answer["status"], answer["value"]) == ("X", "")
    assert reason in answer["notes"]
    assert desk.told(oru("2", results)) == []


def test_other_orders_are_left_alone(desk):
    assert desk.told(oru("1", order="CBC")) == []


def test_with_the_gateway_away_it_waits_and_withdraws_what_is_outdated(desk, gateway, tmp_path):
    desk.send(oru("1"))
    desk.gateway = Client(f"unix:{tmp_path}/absent", retry=False)
    assert desk.told(oru("2", accession="A2"), oru("3", CORRECTION, status="C", minute=1)) == []
    desk.clock.seconds += 299
    assert desk.told() == []
    desk.clock.seconds += 2
    assert desk.told() == [("D", '""')]
    desk.gateway = gateway
    desk.clock.seconds += 60
    assert desk.told() == [("F", FIRST), ("C", CORRECTED)]


def test_a_specimen_that_an_overloaded_gateway_sheds_waits(desk, gateway, monkeypatch):
    def shed(*_, **__):
        raise CallError(StatusCode.RESOURCE_EXHAUSTED, "Send fewer at once.")

    with monkeypatch.context() as patch:
        patch.setattr(gateway, "predict", shed)
        assert desk.told(oru("1")) == []
    desk.clock.seconds += 60
    assert desk.told() == [("F", FIRST)]


def test_a_rejected_answer_cannot_be_sent_after_the_one_that_replaced_it(desk):
    [first] = desk.send(oru("1"), rejection="AE")
    desk.operate(resend, first["control_id"])
    assert desk.send(rejection="AE") == [first]
    desk.send(oru("2", CORRECTION, status="C", minute=1))
    assert [row["control_id"] for row in desk.outbox.listed(DeliveryState.SUPERSEDED)] == [
        first["control_id"]
    ]
    with pytest.raises(NotFoundError):
        desk.operate(resend, first["control_id"])


@pytest.mark.parametrize(
    ("rule", "statuses"),
    [
        ("", ["P", "P"]),
        ('correction_status = "C"', ["P", "P"]),
        ('status = "F"', ["F", "C"]),
        ('status = "F"\ncorrection_status = "P"', ["F", "P"]),
    ],
)
def test_a_correction_is_final_only_where_the_first_answer_is(gateway, tmp_path, rule, statuses):
    desk = Desk(gateway, tmp_path, rule)
    answers = desk.send(oru("1")) + desk.send(oru("2", CORRECTION, status="C", minute=1))
    assert [each["status"] for each in answers] == statuses
    assert [each["order_status"] for each in answers] == statuses
