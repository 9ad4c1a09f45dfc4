"""Which reports are scored, and on which values."""

import json

import pytest

from tests.gateway.fhir.reports import (
    MODIFIER,
    bundle,
    concept,
    link,
    observation,
    predict,
    quantity,
    results,
    urinalysis,
)
from tests.support.bundles import probability


def percent(*row, shift=0.0):
    return pytest.approx(100 * probability(row=row, shift=shift), abs=1e-4)


def value(kind, sent):
    """The change that gives an Observation another value."""
    return {"valueQuantity": None, "valueCodeableConcept": None, f"value{kind}": sent}


def with_results(*names, **changes):
    return {"r": {"result": results(*names)}, **changes}


def panel(*members, **more):
    return observation("panel", "24356-8", hasMember=results(*members), **more)


def specimen(name, **more):
    return {"resourceType": "Specimen", "id": name, **more}


def local(code, loinc=None):
    codings = concept(code, "urn:lab")["coding"] + (concept(loinc)["coding"] if loinc else [])
    return {"coding": codings}


NAN = float("nan")
SECOND_WBC = observation("again", "5821-4", valueQuantity=quantity(2))
UNTIED = {"specimen": None}
SCORED = {
    "a bound": ({"wbc": value("Quantity", quantity(20, comparator=">"))}, (20.02, 6, 1)),
    "off scale": ({"wbc": {"interpretation": [concept(">")]}}, (12.012, 6, 1)),
    "a range": ({"wbc": value("Range", {"low": quantity(1), "high": quantity(3)})}, (2, 6, 1)),
    "a foreign display": ({"wbc": value("Quantity", quantity(12, unit="je GF"))}, (12, 6, 1)),
    "no unit, by annotation": ({"ph": value("Quantity", quantity(7, "{nominal}"))}, (12, 7, 1)),
    "a mapped code": ({"nit": value("CodeableConcept", concept("10828004"))}, (12, 6, 1)),
    "two wordings": (
        {"nit": value("CodeableConcept", concept("N", display="neg") | {"text": "Negative"})},
        (12, 6, 0),
    ),
    "an absent reason": (
        {"ph": value("Quantity", None) | {"dataAbsentReason": concept("not-performed")}},
        (12, NAN, 1),
    ),
    "a cancelled test": ({"ph": {"status": "cancelled"}}, (12, NAN, 1)),
    "an ignored test": (
        with_results("wbc", "nit", "colour", colour=observation("colour", "5778-6")),
        (12, NAN, 1),
    ),
    "a replaced result": (
        with_results(
            "wbc", "ph", "nit", "again", again=SECOND_WBC, wbc={"status": "entered-in-error"}
        ),
        (2, 6, 1),
    ),
    "a panel": (with_results("panel", "wbc", panel=panel("wbc", "ph", "nit")), (12, 6, 1)),
    "a panel with no report": ({"r": None, "panel": panel("wbc", "ph", "nit")}, (12, 6, 1)),
    "one specimen's loose results": ({"r": None}, (12, 6, 1)),
    "an aliquot": (
        {"ph": {"specimen": link("Specimen/a")}, "a": specimen("a", parent=[link("Specimen/s")])},
        (12, 6, 1),
    ),
    "a later test on the specimen": (
        {"wbc": {"effectiveDateTime": "2026-01-03"}, "ph": {"effectiveDateTime": "2026-01-01"}},
        (12, 6, 1),
    ),
    "a subject by identifier": (
        {"ph": {"subject": {"identifier": {"system": "urn:mrn", "value": "MRN77777"}}}},
        (12, 6, 1),
    ),
    "only a local code": ({"wbc": {"code": local("WBC")}}, (12, 6, 1)),
}


@pytest.mark.parametrize(("changes", "row"), SCORED.values(), ids=SCORED)
def test_an_ordinary_report_is_scored_on_its_values(server, changes, row):
    assert predict(server, urinalysis(**changes)).percent == percent(*row)


REFUSED = {
    "status is 'unknown'": {"r": {"status": "unknown"}},
    "status of wbc is ''": {"wbc": {"status": None}},
    "comparator 'ad'": {"wbc": value("Quantity", quantity(12, comparator="ad"))},
    "no conversion from '10*3/uL'": {"wbc": value("Quantity", quantity(9, "10*3/uL", unit="/HPF"))},
    "wbc has no unit": {"wbc": value("Integer", 12)},
    "two values": {"wbc": {"valueString": "2"}},
    "valueDateTime": {"ph": value("DateTime", "2026-01-01")},
    "positive-infinity": {
        "ph": value("Quantity", None) | {"dataAbsentReason": concept("positive-infinity")}
    },
    "flagged QCF": {"wbc": {"interpretation": [concept("QCF")]}},
    "not clear which result for wbc": with_results("wbc", "ph", "nit", "again", again=SECOND_WBC),
    "not clear which result for nitrite": {
        "nit": value("CodeableConcept", concept("P", display="Positive") | {"text": "Negative"})
    },
    "differ in meaning": {"nit": value("CodeableConcept", concept("10828004", display="neg"))},
    "'Observation/ph' does not name its report's patient": {"ph": {"subject": link("Patient/q")}},
    "'Specimen/s' does not name its report's patient": {"s": {"subject": link("Patient/q")}},
    "'Observation/wbc' does not name": {
        "wbc": {"subject": link("https://elsewhere.example/Patient/p")}
    },
    "'Observation/colour' does not name": with_results(
        "wbc", "ph", "nit", "colour", colour=observation("colour", "5778-6", subject=link("x"))
    ),
    "no subject": {"r": {"subject": None}},
    "not a Patient": {"r": {"subject": link("Group/controls")}},
    "has a focus": {"ph": {"focus": [link("Patient/donor")]}},
    "another specimen": {"ph": {"specimen": link("Specimen/other")}},
    "unfit": {"s": {"status": "unsatisfactory"}},
    "over 12 hours apart": {
        "r": UNTIED,
        "nit": UNTIED,
        "wbc": UNTIED | {"effectiveDateTime": "2026-01-01T08:00:00Z"},
        "ph": UNTIED | {"effectiveDateTime": "2026-01-02T07:00:00Z"},
    },
    "both blood and urine": {
        "r": UNTIED,
        "s": {"type": {"text": "Urine"}},
        "b": specimen("b", type=concept("119297000")),
        "ph": {"code": local("PH"), "specimen": link("Specimen/b")},
    },
    "ph may have come as 11558-4": {"ph": {"code": local("PH", "11558-4")}},
    "ph may have come as urn:lab|5803-2": {"ph": {"code": local("5803-2")}},
    "coded as both": {"ph": {"code": {"coding": [{"code": "5803-2"}, {"code": "5821-4"}]}}},
    "'Observation/ph' is not in the Bundle": {"ph": None},
    "/_history/1' is not in the Bundle": with_results(
        "wbc", "ph/_history/1", "nit", ph={"meta": {"versionId": "2"}}
    ),
    "member of itself": with_results("panel", panel=panel("wbc", "ph", "nit", "panel")),
    "'Observation/ph' is not FHIR R4": {"ph": value("Quantity", quantity(True))},
    "'Observation/ph' has a modifierExtension": {"ph": {"modifierExtension": MODIFIER}},
    "'DiagnosticReport/r' has a modifierExtension": {"r": {"modifierExtension": MODIFIER}},
    "'Patient/p' has a modifierExtension": {"p": {"implicitRules": "urn:rules"}},
    "'Observation/panel' has a modifierExtension": with_results(
        "panel", panel=panel("wbc", "ph", "nit", modifierExtension=MODIFIER)
    ),
    "wbc": with_results("ph", "nit"),
}


@pytest.mark.parametrize(("reason", "changes"), REFUSED.items(), ids=REFUSED)
def test_a_doubtful_report_is_refused(server, reason, changes):
    answers = predict(server, urinalysis(**changes))
    status, text = answers.refusal
    assert status == "cancelled" and reason in text
    assert not answers.all("RiskAssessment")


@pytest.mark.parametrize(
    "changes",
    [
        *({"r": {"status": status}} for status in ("registered", "partial", "preliminary")),
        {"ph": {"status": "preliminary"}},
        with_results("panel", "wbc", "nit", panel=panel("wbc", status="preliminary")),
        with_results("panel", "wbc", "nit", panel=panel(status="registered")),
    ],
)
def test_a_report_that_is_not_final_waits(server, changes):
    assert predict(server, urinalysis(**changes)).refusal[0] == "registered"


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"r": {"status": "entered-in-error"}}, "entered-in-error"),
        ({"r": {"status": "cancelled", "result": None}}, "entered-in-error"),
        ({"ph": {"status": "entered-in-error"}}, "entered-in-error"),
        ({"r": {"status": "amended"}, "wbc": value("Quantity", quantity(-4))}, "cancelled"),
    ],
)
def test_an_earlier_prediction_is_taken_back_under_its_own_identifier(server, changes, status):
    earlier = predict(server, urinalysis()).one("RiskAssessment")
    answers = predict(server, urinalysis(**changes))
    assert answers.refusal[0] == status
    risk = answers.one("RiskAssessment")
    assert (risk["status"], risk["identifier"]) == ("entered-in-error", earlier["identifier"])


def test_components_and_contained_resources_are_read(server):
    report, patient, _, *tests = urinalysis(r=UNTIED)
    kept = ("code", "valueQuantity", "valueCodeableConcept")
    components = [{key: test[key] for key in kept if key in test} for test in tests]
    whole = observation("all", "24356-8", component=components, subject=link("#p"), specimen=None)
    report |= {"contained": [whole, patient], "result": [link("#all")], "subject": link("#p")}
    answers = predict(server, report)
    assert answers.percent == percent(12, 6, 1)
    assert answers.one("RiskAssessment")["subject"]["identifier"]["value"] == "MRN77777"
    assert '"#' not in json.dumps(answers.bundle)


def test_two_versions_of_one_result_are_refused_but_a_copy_is_not(server):
    resources = urinalysis()
    assert predict(server, resources + resources).percent == percent(12, 6, 1)
    changed = resources[-1] | {"status": "entered-in-error"}
    assert "two different resources" in predict(server, [*resources, changed]).refusal[1]


def test_two_reports_that_would_overwrite_each_others_answer_are_refused(server):
    answers = predict(server, bundle(urinalysis(), urinalysis()))
    assert [each["status"] for each in answers.all("Observation")] == ["cancelled"] * 2
    answers = predict(server, bundle(urinalysis(), urinalysis(r={"status": "entered-in-error"})))
    statuses = [each["status"] for each in answers.all("RiskAssessment")]
    assert statuses == ["entered-in-error", "preliminary"]


def test_a_field_in_another_report_of_the_specimen_is_not_scored_as_missing(server):
    first = urinalysis(**with_results("wbc", "nit"))
    added = first[0] | {"id": "added", "identifier": [], "result": results("ph")}
    answers = predict(server, [*first, added])
    assert not answers.all("RiskAssessment")
    assert "Another report of this specimen has ph" in json.dumps(answers.all("Observation")[0])


def test_units_are_converted_by_their_code_and_urine_is_not_taken_for_blood(server):
    def glucose(code, material="Serum", **unit):
        test = {"code": code, "valueQuantity": quantity(180.16, "mg/dL", **unit)}
        changes = with_results("wbc", wbc=test, s={"type": {"text": material}})
        return predict(server, urinalysis(**changes), "sugar")

    assert glucose(concept("2345-7")).percent == glucose(local("GLU")).percent == percent(10, 0, 0)
    assert "which differ" in glucose(concept("2345-7"), unit="mmol/L").refusal[1]
    assert "its specimen is urine" in glucose(local("GLU"), "Urine").refusal[1]
    in_urine = glucose(local("GLU", "5792-7"))
    assert not in_urine.all("Observation") and "no field of sugar" in in_urine.issues


@pytest.mark.parametrize(
    ("patient", "expected"),
    [
        ({}, 45 * 0.1),
        ({"gender": "male"}, 45 * 0.1 + 0.2),
        ({"birthDate": "1980-06"}, 45 * 0.1),
        # The day is the laboratory's own, on which the birthday has come.
        ({"birthDate": "1980-01-01"}, 46 * 0.1),
        ({"birthDate": "1980-01"}, 45 * 0.1),
        ({"birthDate": "1980"}, 45 * 0.1),
        ({"birthDate": "2020"}, "age cannot be worked out"),
        ({"birthDate": "2026-01-02"}, "age cannot be worked out"),
        ({"birthDate": "1980-02-30"}, "age cannot be worked out"),
        ({"gender": "unknown"}, "sex"),
        ({"gender": "other"}, "sex"),
        (None, "Patient is not in the Bundle"),
    ],
)
def test_the_age_and_sex_are_the_patients(server, patient, expected):
    changes = {"p": patient} if patient != {} else {}
    collected = {"effectiveDateTime": "2026-01-01T00:30:00+10:00"}
    answers = predict(server, urinalysis(r=collected, **changes), "aged")
    if isinstance(expected, str):
        assert expected in answers.refusal[1]
    else:
        assert answers.percent == percent(12, 6, 1, shift=expected - 5)


def test_each_report_is_answered_alone(server):
    other = with_results("hb", hb=observation("hb", "718-7"), wbc=None, ph=None, nit=None)
    sent = bundle(
        urinalysis("B1", ph={"subject": link("Patient/q")}),
        urinalysis("B2", wbc=value("Quantity", quantity(2))),
        urinalysis("B3", **other),
        urinalysis("B4", r={"status": 5}),
        urinalysis("B5", wbc=value("Quantity", quantity(-1))),
        urinalysis("B6"),
    )
    answers, found = predict(server, sent), {}
    for each in answers.all("Observation"):
        accession = each["extension"][0]["valueReference"]["identifier"]["value"]
        found[accession] = each.get("valueQuantity", {}).get("value")
    assert found == {"B1": None, "B2": percent(2, 6, 1), "B5": None, "B6": percent(12, 6, 1)}
    assert "among its tests, 718-7" in answers.issues and "not FHIR R4" in answers.issues


POOLED = "&pool=specimen"


def two_reports(**microscopy):
    """A dipstick and the microscopy of its specimen, with any changes to the second."""
    first, *rest = urinalysis(r={"result": results("ph", "nit")})
    second = urinalysis("A2", r={"id": "m", "result": results("wbc"), **microscopy})[0]
    return [first, second, *rest]


def test_a_specimens_reports_are_pooled_into_one_answer_in_any_order(server):
    sent = two_reports()
    answers = [predict(server, each, more=POOLED) for each in (sent, sent[::-1], sent[1:])]
    assert answers[0].percent == answers[1].percent == percent(12, 6, 1)
    assert len(answers[0].one("RiskAssessment")["basis"]) == 2 + 3
    # Whichever reports come, their answer takes the place of the last one.
    assert len({each.one("Observation")["identifier"][0]["value"] for each in answers}) == 1


@pytest.mark.parametrize(
    ("sent", "status", "reason", "takes_back"),
    [
        (two_reports(status="preliminary"), "registered", "is preliminary", False),
        (two_reports(status="registered", result=None), "registered", "result for wbc", False),
        (two_reports(status="unknown"), "cancelled", "status is", False),
        (two_reports(subject=link("Patient/q")), "cancelled", "report's patient", False),
        (two_reports(modifierExtension=MODIFIER), "cancelled", "modifierExtension", False),
        (two_reports(result=results("lost")), "cancelled", "not in the Bundle", False),
        (two_reports(status="cancelled", result=None), "cancelled", "wbc", True),
        (two_reports(status="entered-in-error"), "cancelled", "wbc", True),
        (two_reports(status="entered-in-error")[1:], "entered-in-error", "Withdrawn", True),
    ],
)
def test_one_report_can_hold_back_or_take_back_its_pool(server, sent, status, reason, takes_back):
    answers = predict(server, sent, more=POOLED)
    assert answers.refusal[0] == status and reason in answers.refusal[1]
    assert bool(answers.all("RiskAssessment")) == takes_back


def test_a_report_that_names_no_specimen_is_not_pooled(server):
    answers = predict(server, two_reports(specimen=None), more=POOLED)
    assert "may be of this specimen too" in answers.refusal[1]
    assert "cannot be pooled" in answers.issues


def test_an_optional_field_does_not_wait_for_a_report_that_may_be_a_culture(server):
    sent = urinalysis(r={"result": results("wbc", "nit")}, ph=None)
    culture = urinalysis("A2", r={"id": "c", "status": "registered", "result": None})[0]
    assert predict(server, [*sent, culture], more=POOLED).percent == predict(server, sent).percent


@pytest.mark.parametrize(
    ("accession", "specimens"), [("A1", None), ("A2", [link("Specimen/s"), link("Specimen/t")])]
)
def test_a_pool_is_not_scored_without_a_report_that_could_not_join_it(server, accession, specimens):
    stray = urinalysis(accession, r={"id": "m", "specimen": specimens, "result": results("ph")})[0]
    sent = [*urinalysis(r={"result": results("wbc", "nit")}), stray]
    assert "may be of this specimen too" in predict(server, sent, more=POOLED).refusal[1]


@pytest.mark.parametrize("more", ["", POOLED])
def test_a_report_may_name_the_shared_specimen_only_in_its_results(server, more):
    stray = urinalysis("A2", r={"id": "m", "specimen": None, "result": results("ph")})[0]
    sent = [*urinalysis(r={"result": results("wbc", "nit")}), stray]
    answers = predict(server, sent, more=more)
    assert "of this specimen" in answers.all("Observation")[0]["dataAbsentReason"]["text"]
    assert not answers.all("RiskAssessment")


def test_a_correction_that_removes_every_result_takes_the_answer_back(server):
    answers = predict(server, urinalysis(r={"status": "corrected", "result": None}))
    assert answers.one("RiskAssessment")["status"] == "entered-in-error"
