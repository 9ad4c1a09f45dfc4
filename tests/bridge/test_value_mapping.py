"""The site's value mapping, as HL7 results meet it."""

import pytest

from labwatt.bridge.config import load_config
from labwatt.bridge.preview import Preview
from labwatt.core.errors import InputError
from tests.bridge.desk import CORRECTED, FIRST, Desk
from tests.bridge.lis import USUAL, config, oru
from tests.bridge.patients import RULE, shown_probability
from tests.support.bundles import probability

ENTRIES = """
values.nitrite = { 10828004 = "positive", Pink = "positive", White = "negative" }
bands.nitrite."mg/dL" = { "<0.05" = "negative", ">=0.05" = "positive" }
absent.nitrite = { beside = "wbc", means = "negative" }
"""
NOTHING_SEEN = {"WBC": "12", "PH": "6"}
NEGATIVE = f"{probability(row=(12, 6, 0)):.4f}"


@pytest.fixture
def desk(gateway, tmp_path):
    return Desk(gateway, tmp_path, f'status = "F"{ENTRIES}', orders=("UA", "MIC"))


def with_nitrite(observation):
    return oru("1", NOTHING_SEEN) + f"OBX|3|{observation}\r".encode()


@pytest.mark.parametrize(
    "observation",
    ["ST|NIT||pink", "CWE|NIT||10828004^^SCT", "CE|NIT||P^Seen^L^10828004", "SN|NIT||>^1|mg/L"],
)
def test_a_mapped_value_is_scored_and_named(desk, observation):
    [answer] = desk.send(with_nitrite(observation))
    assert answer["value"] == FIRST and ") was read as positive." in answer["notes"]


@pytest.mark.parametrize(
    "observation",
    ["CWE|NIT||10828004^Negative", "NM|NIT||<0.1|mg/dL", "ST|NIT||Mauve", "ST|NIT||White~*Pink"],
)
def test_a_value_that_the_mapping_leaves_open_is_refused(desk, observation):
    assert desk.told(with_nitrite(observation)) == [("X", "")]


def test_absence_from_a_final_panel_has_the_sites_meaning(desk):
    [answer] = desk.send(oru("1", NOTHING_SEEN))
    assert answer["value"] == NEGATIVE and "nitrite (not reported) was read" in answer["notes"]
    assert desk.told(oru("2", {"NIT": "pink", "WBC": "2"}, status="C")) == [("C", CORRECTED)]


FINAL_VALUES = {code: (text, "F") for code, text in NOTHING_SEEN.items()}


@pytest.mark.parametrize(
    "messages",
    [
        [oru("1", FINAL_VALUES, status="P")],
        [oru("1", FINAL_VALUES, status="")],
        [oru("1", NOTHING_SEEN, status="C")],
        [oru("1", {"WBC": ("12", "C")})],
        [oru("1", NOTHING_SEEN) + b"DSC|1\r"],
        [oru("1", NOTHING_SEEN | {"NIT": ("", "X")})],
        [oru("1", NOTHING_SEEN | {"UNIT": "pink"})],
        [oru("1", NOTHING_SEEN), oru("2", {}, status="A", minute=1)],
        [oru("1", {}, order="MIC", status="I"), oru("2", NOTHING_SEEN)],
        [oru("1", order="MIC"), oru("2", {}, order="MIC", status="X"), oru("3", NOTHING_SEEN)],
    ],
)
def test_absence_means_nothing_unless_all_is_final_and_known(desk, messages):
    answers = desk.send(*messages)
    desk.clock.seconds += 3600
    assert [each["status"] for each in answers + desk.send()] in (["X"], ["D"])


def test_a_purged_value_is_not_taken_for_an_absent_one(desk):
    desk.send(oru("1"))
    desk.purge()
    assert desk.told(oru("2", {"WBC": ("2", "C"), "PH": "6"}, minute=1)) == [("D", '""')]


def test_an_unknown_sex_is_scored_only_as_the_site_says(gateway, tmp_path):
    message = oru("1").replace(b"19800615|F", b"19800615|U")
    assert Desk(gateway, tmp_path / "a", RULE, task="years").told(message) == [("X", "")]
    desk = Desk(gateway, tmp_path / "b", f'{RULE}\nvalues.sex.U = "F"', task="years")
    [answer] = desk.send(message)
    assert answer["value"] == shown_probability() and "sex (U) was read as F" in answer["notes"]


def test_specimens_wait_while_the_mapping_does_not_fit_the_live_schema(gateway, tmp_path):
    desk = Desk(gateway, tmp_path, 'values.nitrite.Pink = "rosy"')
    assert desk.told(oru("1")) == []
    assert desk.restarted().told() == [("F", FIRST)]


def configured(folder, entries, rule=""):
    (folder / "values.toml").write_text(f"format_version = 1\n{entries}")
    (folder / "lis.toml").write_text(config(top='mapping = "~/values.toml"', rule=rule))
    return load_config(folder / "lis.toml")


def test_check_drafts_entries_that_score_the_day_once_they_are_filled_in(
    gateway, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    day = [oru(n, USUAL | {"NIT": "Pink"}, f"A{n}") for n in "12"]
    day += [oru("3", {"LEU": "12", "PH": "6", "NIT": "pos"}, "A3"), oru("4", order="CBC")]

    def shown(entries):
        preview = Preview(configured(tmp_path, entries), gateway)
        return "\n".join(preview.lines(b"".join(day)))

    before = shown("")
    assert "feed no task: CBC (1)" in before and 'Pink = "?"  # 2 times' in before
    draft = before[before.index("# These are unmapped") :]
    with pytest.raises(InputError, match="is a draft"):
        shown(draft)
    after = shown(draft.replace('LEU = "?"', 'LEU = "wbc"').replace('"?"', '"positive"'))
    assert after.count(f"||{FIRST}|") == 3 and "Nothing is unmapped for uti." in after


def test_check_drafts_an_absence_and_shows_a_rejection_that_is_never_acknowledged(
    gateway, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    day = oru("1", NOTHING_SEEN) + oru("2").replace(b"|P|2.5.1", b"|T|2.5.1|||NE|NE")
    lines = list(Preview(configured(tmp_path, ""), gateway).lines(day))
    assert 'nitrite = { beside = "?", means = "?" }  # once' in lines
    assert any(line.startswith("  Rejected: MSH-11 is not P") for line in lines)


def test_check_shows_an_answer_in_its_own_character_set(desk, gateway):
    day = oru("1").replace(b"|2.5.1", b"|2.5.1||||||8859/1").replace(b"Doe", b"M\xfcller")
    assert any("||Müller^Jane||" in line for line in Preview(desk.config, gateway).lines(day))


def test_check_drafts_no_absence_for_an_examination_that_was_not_made(desk, gateway):
    day = oru("1", {"PH": "6"}) + oru("2", USUAL, "A2", order="MIC")
    day += oru("3", {"WBC": "see below~*12 on recount", "NIT": "pos"}, "A3", order="MIC")
    assert list(Preview(desk.config, gateway).lines(day))[-2:] == [
        "1 of uti's specimens have no MIC: if it came, check `pooling`.",
        "Nothing is unmapped for uti.",
    ]


def test_check_drafts_no_absence_for_a_field_that_either_order_may_bring(desk, gateway):
    day = (
        oru("1") + oru("2", USUAL, "A2", order="MIC") + oru("3", {"NIT": "pos"}, "A3", order="MIC")
    )
    assert list(Preview(desk.config, gateway).lines(day))[-2:] == [
        "1 of uti's specimens have no UA: if it came, check `pooling`.",
        "Nothing is unmapped for uti.",
    ]


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ('refusal_status = "F"', "cannot replace a final"),
        ('reflexes = ["MIC"]', "must also be in orders"),
        ('[pooling]\nsuffix = "("', "pooling.suffix"),
        ('[pooling]\nby = "PID-3"', "pooling.by"),
        ("[patient_id]", "type, its authority"),
    ],
)
def test_mistakes_in_the_configuration(tmp_path, rule, problem):
    (tmp_path / "lis.toml").write_text(config(rule=rule))
    with pytest.raises(InputError, match=problem):
        load_config(tmp_path / "lis.toml")


def test_the_two_files_are_joined_and_may_not_disagree(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shared = '[tasks.uti]\nignore = ["A"]\nfields.LEU = "wbc"'
    task = configured(tmp_path, shared, 'ignore = ["B"]').tasks["uti"]
    assert (task.ignore, task.fields) == (("B", "A"), {"NIT": "nitrite", "LEU": "wbc"})
    with pytest.raises(InputError, match="NIT is different"):
        configured(tmp_path, 'tasks.uti.fields.nit = "ph"')
