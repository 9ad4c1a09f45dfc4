"""Flags, comments, units and specimen segments are read as HL7 defines them."""

import pytest

from labwatt.bridge.comments import gives_another_value
from labwatt.bridge.observations import Observation, ResultStatus
from labwatt.bridge.timestamps import Timestamps
from labwatt_client import pb
from tests.bridge.desk import CORRECTED, CORRECTION, FIRST, WITHDRAWN, Desk
from tests.bridge.lis import USUAL, oru, with_field
from tests.bridge.patients import RULE, shown_probability
from tests.support.bundles import probability

REFUSED = ("X", "")


def followed_by(message, *lines):
    return message + "".join(f"{line}\r" for line in lines).encode()


def specimen(field=11, value="P"):
    return f"SPM|1|A1||UR{'|' * (field - 4)}{value}"


@pytest.mark.parametrize(
    ("code", "second"),
    [
        *(("WBC", text) for text in (">100", "40", " 50-100", "TNTC", "*40*", "QNS", "not done")),
        ("WBC", ">100 on recount"),
        ("WBC", "Repeat: 40"),
        ("WBC", "rechecked 40"),
        ("WBC", "too numerous to count"),
        ("WBC", "Corrected from 12 to 40"),
        ("WBC", "CORRECTED 05/05 AT 0733: ORIGINAL: 12; now 40"),
        ("NIT", "negative"),
        ("WBC", "WBC 100/HPF"),
        ("WBC", "Manual count 100"),
        ("WBC", "should read 100"),
        ("WBC", "greater than 100"),
        ("WBC", "over 100"),
        ("WBC", "approx 100"),
        ("WBC", "Microscopy 80 per HPF"),
        ("WBC", "Previous result wrong >100"),
        ("WBC", "100 pus cells"),
        ("WBC", "Note (100)"),
        ("WBC", "Note (1): recount 100"),
        ("WBC", "Called to RN, 150"),
        ("WBC", "Analyzer: 100"),
        ("WBC", "80 may be nearer"),
        ("WBC", "Recounted by tech: 80/HPF"),
        ("WBC", "Called to Dr Lee at 14:30, WBC 100"),
        ("WBC", "Normal: 0-5. Found 120"),
        ("WBC", "Many WBC seen."),
        ("WBC", "Repeat: none seen"),
        ("WBC", "Approx. 100"),
        ("WBC", "Manual review: 100"),
        ("WBC", "WBC 100 H"),
        ("WBC", "Corrected to 100 after review"),
        ("WBC", "100 after dilution"),
        ("WBC", "Clumps present, 50-100"),
        ("WBC", "Reflex criteria met: manual count 100"),
        ("WBC", "Reflex criteria met. WBC >100"),
        ("WBC", "Called to J. Smith at 930, should be 100"),
        ("NIT", "Nitrite is negative after all"),
        ("NIT", "second strip neg."),
        ("NIT", "not detected"),
        ("NIT", "was negative on a second strip"),
    ],
)
def test_a_second_value_behind_the_comment_prefix_is_a_conflict(desk, code, second):
    [answer] = desk.send(followed_by(oru("1"), f"OBX|4|ST|{code}|2|*{second}||||||F"))
    assert answer["status"] == "X" and "not clear which result" in answer["notes"]
    assert desk.told(oru("2", status="C", minute=1)) == [("F", FIRST)]


@pytest.mark.parametrize(
    ("code", "comment"),
    [
        ("WBC", "checked by microscopy"),
        *(("WBC", word) for word in ("Verified", "Clumps", "Abnormal", "High", "Hemolyzed")),
        ("WBC", "Few clumps seen"),
        ("WBC", "Casts: none seen"),
        ("WBC", "Culture indicated if WBC >10"),
        ("WBC", "Normal: 0-5"),
        ("WBC", "Volume: 5 mL"),
        ("WBC", "Spun for 5 min at 1500 rpm, 2nd tube"),
        ("WBC", "Called to Dr Lee, 4 West"),
        ("WBC", "Phoned 555-0100 on 2 Jan 2026 at 9:30 pm. 2 identifiers used"),
        ("WBC", "Performed at Main Lab, 12 High St"),
        ("WBC", "Reviewed by tech: 1234"),
        ("NIT", "Pos on a second strip, read after 60 seconds"),
        ("WBC", "12"),
        ("WBC", "12 confirmed by repeat analysis"),
        ("WBC", "see note"),
        ("WBC", "CORRECTED 05/05 AT 0733: ORIGINAL: 0-2"),
        ("WBC", "Corrected from 40 to 12"),
        ("WBC", "Critical value called to 4 West, 2026-01-01, 14:32. Culture pending"),
        ("WBC", "Reference range 0-5"),
        ("NIT", "Previously reported as negative"),
        ("WBC", "Called to J. Smith at 930"),
        ("WBC", "Called to ICU 2, 1430"),
        ("WBC", "Reviewed by JS 1430"),
        ("WBC", "Result verified by 4521"),
        ("WBC", "Rechecked by 4521"),
        ("WBC", "Performed on Sysmex UF-5000"),
        ("WBC", "Culture reflex criteria met: WBC >10"),
        ("WBC", "WBC over 10/HPF reflexes to culture"),
        ("WBC", "Reference values have not been established for age <18"),
        ("WBC", "Normal 0 to 5 per HPF"),
        ("WBC", "Average of 10 fields"),
        ("WBC", "Specimen over 2 hours old"),
        ("WBC", "See note 1"),
        ("WBC", "Note (1)"),
        ("NIT", "See comment (2)"),
        ("WBC", "Called to RN, 0930"),
        ("WBC", "Called to RN, 9:30"),
        ("WBC", "Corrected 12/02/26 1430"),
        ("WBC", "Reference range: Male 0-3/HPF, Female 0-5/HPF"),
        ("NIT", "Negative results do not exclude infection"),
    ],
)
def test_a_comment_is_no_conflict(desk, code, comment):
    assert desk.told(followed_by(oru("1"), f"OBX|4|TX|{code}|2|*{comment}")) == [("F", FIRST)]


@pytest.mark.parametrize(
    ("value", "comment", "is_value"),
    [
        ("trace", "2+ on recheck", True),
        ("trace", "about 300 mg/dL", True),
        ("trace", "looks large by eye", True),
        ("2+", "moderate by eye", False),
        ("2+", "Previously reported as trace", False),
        ("2+", "Checked on 2 strips", False),
        ("2+", "Small sample volume", False),
        ("2+", "Trace results may be normal", False),
        ("trace", "Moderate yeast also seen", False),
        ("trace", "Blood 3+ may interfere", False),
        ("trace", "Protein 3+ after mixing", True),
        ("trace", "Moderate-large", True),
    ],
)
def test_a_comment_on_a_grade(value, comment, is_value):
    protein = pb.Field(name="protein", kind="grade", words=["negative", "trace", "1+", "2+", "3+"])
    result = Observation(("PRO",), value, "", ResultStatus.FINAL, Timestamps())
    assert gives_another_value(comment, result, protein) is is_value


def test_an_amount_in_the_fields_own_kind_of_unit_is_a_value():
    result = Observation(("VOL",), "1.2", "L", ResultStatus.FINAL, Timestamps())
    assert gives_another_value("Volume: 500 mL", result, pb.Field(name="urine", kind="number"))


def test_a_second_value_that_is_added_later_is_no_resend(desk):
    desk.send(oru("1"))
    assert desk.told(oru("2", USUAL | {"WBC": "12~*>100"}, minute=1)) == [WITHDRAWN]


def flagged(value, flag, **changes):
    return with_field(oru(flag, USUAL | {"WBC": value}, **changes), "OBX", 8, flag)


@pytest.mark.parametrize("flag", ["IND", "QCF", "H~ind", "IND^Indeterminate^HL70078"])
def test_a_value_that_is_flagged_as_invalid_is_refused(desk, flag):
    [answer] = desk.send(flagged("12", flag))
    assert answer["status"] == "X" and "OBX-8" in answer["notes"]
    assert desk.told(flagged("12", "HH", status="C", minute=1)) == [("F", FIRST)]
    assert desk.told(flagged("12", f"{flag}~A", status="C", minute=2)) == [WITHDRAWN]


@pytest.mark.parametrize(("flag", "text"), [(">", ">30"), ("<", "<30"), ("HH~>", ">30")])
def test_an_off_scale_value_is_a_bound(desk, flag, text):
    [bound] = desk.told(oru("1", USUAL | {"WBC": text}, "A2"))
    assert bound[1] != f"{probability(row=(30, 6, 1)):.4f}"
    assert desk.told(flagged("30", flag)) == [bound]
    assert desk.told(flagged(text, flag, accession="A3")) == [bound]


@pytest.mark.parametrize("value", ["", "<30"])
def test_an_off_scale_flag_with_no_number_or_the_opposite_sign_is_refused(desk, value):
    message = followed_by(oru("1", {"WBC": "12", "NIT": "positive"}), f"OBX|3|ST|PH||{value}|||>")
    assert desk.told(message) == [REFUSED]


@pytest.mark.parametrize(
    "marked",
    [
        lambda message: followed_by(message, specimen(11, "Q")),
        lambda message: followed_by(message, specimen(11, "C^Calibrator^HL70369")),
        lambda message: followed_by(message, specimen(), specimen(11, "P~L")),
        lambda message: message.replace(b"OBR|", f"{specimen(11, 'Q')}\rOBR|".encode()),
        lambda message: with_field(message, "OBR", 15, "UR^^^^^^Q&Control&HL70369"),
    ],
)
def test_a_control_gets_no_answer(desk, marked):
    assert desk.told(marked(oru("1", accession="C1"))) == []
    assert desk.told(marked(oru("2", accession="C2", patient=""))) == []
    assert desk.told(marked(oru("3", CORRECTION, accession="C3", status="C"))) == []
    desk.send(oru("4"))
    assert desk.told(marked(oru("5", minute=1))) == [WITHDRAWN]


@pytest.mark.parametrize(
    "unfit",
    [(21, "RN^Contamination^HL70490"), (21, "^Leaked"), (23, "I"), (24, "COOL~CON"), (11, "QC1")],
)
def test_an_unfit_specimen_is_refused_until_a_new_one_comes(desk, unfit):
    assert desk.told(followed_by(oru("1"), specimen(*unfit))) == [REFUSED]
    assert desk.told(oru("2", CORRECTION, status="C", minute=1)) == []
    assert desk.told(followed_by(oru("3", {"WBC": "12"}, minute=2), specimen())) == []
    assert desk.told(followed_by(oru("4", minute=3), specimen(24, "COOL"))) == [("F", FIRST)]
    assert desk.told(followed_by(oru("5", {}, minute=4), specimen(*unfit))) == [WITHDRAWN]


def test_an_obx_after_spm_describes_the_specimen_and_is_no_result(desk):
    about_specimen = specimen(), "OBX|1|NM|PH||9||||||F", "OBX|2|NM|VOLUME||10|mL|||||F"
    [answer] = desk.send(followed_by(oru("1", {"WBC": "12", "NIT": "positive"}), *about_specimen))
    assert answer["value"] == f"{probability(row=(12, 0, 1)):.4f}"
    assert "Scored without ph" in answer["notes"]
    whole = oru("2", USUAL | CORRECTION, minute=1)
    assert desk.told(followed_by(whole, *about_specimen)) == [("C", CORRECTED)]


def test_a_correction_that_follows_spm_withdraws_what_it_may_correct(desk):
    desk.send(oru("1"))
    message = followed_by(oru("2", {}, status="C", minute=1), specimen(), "OBX|1|NM|WBC||2||||||C")
    assert desk.told(message) == [WITHDRAWN]


@pytest.mark.parametrize(
    ("unit", "born", "age"),
    [
        # The specimen is collected on 1 January 2026.
        ("days", "20251212", 20),
        ("weeks", "20251023", 10),
        ("months", "20240702", 18),
        ("years", "19800101", 46),
        ("years", "19800102", 45),
        ("years", "20250702", 0.5),
    ],
)
def test_an_age_reaches_the_model_in_its_fields_unit(gateway, unit, born, age):
    [(_, value)] = Desk(gateway, None, RULE, task=unit).told(with_field(oru("1"), "PID", 7, born))
    assert float(value) == pytest.approx(float(shown_probability(age=age)), abs=2e-4)


def test_an_age_in_hours_is_not_worked_out_from_days(gateway):
    desk = Desk(gateway, None, RULE, task="hours")
    [answer] = desk.send(with_field(oru("1"), "PID", 7, "20251231"))
    assert answer["status"] == "X" and "counts only days" in answer["notes"]


def test_the_unit_in_obx_6_is_passed_on(gateway):
    desk = Desk(gateway, None, 'sex = "sex"', task="years")
    message = followed_by(oru("1"), "OBX|4|NM|age||360|mo^months^UCUM|||||F")
    assert desk.told(message) == [("P", shown_probability(age=30))]
    [answer] = desk.send(
        with_field(oru("2", USUAL, "A2"), "OBX", 6, "furlongs") + b"OBX|4|NM|age||3|a"
    )
    assert answer["status"] == "X" and "furlongs" in answer["notes"]


@pytest.mark.parametrize(
    ("comment", "expected"), [("*checked by microscopy", ("F", FIRST)), ("*>100", REFUSED)]
)
def test_a_comment_may_come_before_its_result(desk, comment, expected):
    assert desk.told(oru("1", USUAL | {"WBC": f"{comment}~12"})) == [expected]


@pytest.mark.parametrize(("status", "expected"), [("I", []), ("D", [WITHDRAWN])])
def test_a_comment_may_come_before_a_result_that_has_no_value(desk, status, expected):
    message = oru("1", USUAL | {"WBC": "*see microscopy"}) + b"OBX|4|ST|WBC||||||||%b\r"
    assert desk.told(message % status.encode()) == expected


@pytest.mark.parametrize("repeats", ["*7~", "~*7"])
def test_a_marked_value_beside_an_empty_one_is_not_scored_as_missing(desk, repeats):
    first, second = repeats.split("~")
    message = oru("1", USUAL | {"PH": first}) + f"OBX|4|ST|PH||{second}||||||F\r".encode()
    assert desk.told(message) == [REFUSED]
