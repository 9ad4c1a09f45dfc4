import json
import re

import pytest

from labwatt.bundle.store import Store
from labwatt.gateway.compatibility import breaking_changes, changed_meanings
from labwatt.gateway.kinds.table import TableKind
from labwatt.lab.schema import Field, Schema
from tests.support.bundles import FIELDS, TASK, add_version, draft
from tests.support.servers import failure, labwatt

WBC, PH, NITRITE = FIELDS


def live(folder):
    rows = json.loads(labwatt("models", folder, "--json").stdout)
    return {(row["version"], row["model"]) for row in rows if row["live"]}


def changed(field, **changes):
    return field.model_copy(update=changes)


def test_models_lists_the_promised_columns(tmp_path):
    size = (add_version(tmp_path).folder / "graphs/lean.onnx").stat().st_size
    (default,) = [
        r for r in json.loads(labwatt("models", tmp_path, "--json").stdout) if r["default"]
    ]
    expected = {"task": TASK, "version": "1", "model": "lean", "auroc": 0.897, "joules": 1e-5}
    assert default.items() >= (expected | {"auroc_low": 0.877, "bytes": size}).items()
    assert "AUROC 0.897 (0.877)" in labwatt("models", tmp_path).stdout


def test_promote_limit_and_roll_back(tmp_path):
    add_version(tmp_path)
    add_version(tmp_path)
    shown = labwatt("promote", tmp_path, TASK, 2, "--only", "lr").stdout
    before, _, after = shown.partition("Next: version 2.")
    assert before.startswith("Live: version 1.")
    assert re.search(r"lean, default +0\.897 \(0\.877", before)
    assert re.search(r"lr, default +0\.860", after)
    assert live(tmp_path) == {("2", "lr")}
    labwatt("promote", tmp_path, TASK, "previous")
    assert Store(tmp_path).live(TASK).version == "1"
    labwatt("promote", tmp_path, TASK, 2)
    assert live(tmp_path) == {("2", "lr")}


def test_what_promote_refuses(tmp_path):
    first = add_version(tmp_path)
    add_version(tmp_path, fields=(WBC, NITRITE))
    assert "ph is gone" in failure("promote", tmp_path, TASK, 2)
    assert "choose from 1, 2" in failure("promote", tmp_path, TASK, 3)
    assert "no model svm" in failure("promote", tmp_path, TASK, 1, "--only", "svm")
    assert "meets the task's floor" in failure("promote", tmp_path, TASK, 1, "--only", "weak")
    assert Store(tmp_path).live(TASK).version == "1"

    labwatt("promote", tmp_path, TASK, 2, "--force")
    (first.folder / "graphs/lr.onnx").write_bytes(b"")
    assert "checksum" in failure("promote", tmp_path, TASK, 1, "--force")
    assert Store(tmp_path).live(TASK).version == "2"


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ({}, {"words": ("neg", "pos"), "missing": ("negative",)}, "negative"),
        ({}, {"words": ("neg", "pos", "weak"), "synonyms": {"positive": "weak"}}, "positive"),
        ({"synonyms": {"weak": "positive"}}, {"synonyms": {"weak": "negative"}}, "weak"),
        ({"synonyms": {"unknown": "negative"}}, {}, "unknown"),
    ],
)
def test_a_word_that_would_get_another_answer_needs_force(tmp_path, before, after, text):
    for changes in (before, after):
        add_version(tmp_path, fields=(WBC, PH, changed(NITRITE, **changes)))
    assert f"nitrite reads '{text}' otherwise" in failure("promote", tmp_path, TASK, 2)


@pytest.mark.parametrize(
    ("field", "before", "after", "text"),
    [
        (WBC, {"numbers": {"tntc": 100}}, {"numbers": {"tntc": 50}}, "tntc"),
        (WBC, {"numbers": {">50": 100}}, {}, ">50"),
        (WBC, {}, {"numbers": {"0-2": 0}}, "0-2"),
        (WBC, {"missing": ("99",)}, {}, "99"),
        (WBC, {}, {"missing": ("0",)}, "0"),
        (WBC, {"missing": ("nil",)}, {"numbers": {"nil": 0}}, "nil"),
        (NITRITE, {"missing": ("neg",)}, {}, "neg"),
        (NITRITE, {}, {"synonyms": {"unknown": "negative"}}, "unknown"),
        (WBC, {"missing": ("99",)}, {"missing": ("99.0",)}, None),
        (WBC, {}, {"missing": ("-999",)}, None),
        (WBC, {"missing": ("-999",)}, {}, None),
        (WBC, {"numbers": {"0-2": 1}}, {"numbers": {"tntc": 100}}, None),
        (WBC, {"numbers": {"tntc": 100}}, {}, None),
        (NITRITE, {}, {"words": (*NITRITE.words, "unknown")}, None),
    ],
)
def test_numbers_and_gaps_that_would_be_read_otherwise(field, before, after, text):
    old, new = (Schema(fields=(changed(field, **each),)) for each in (before, after))
    expected = [f"{field.name} reads '{text}' otherwise"] if text else []
    assert list(changed_meanings(old, new)) == expected


def test_a_word_that_is_only_respelled_needs_no_force(tmp_path):
    add_version(tmp_path)
    add_version(tmp_path, fields=(WBC, PH, changed(NITRITE, words=("neg", "pos"))))
    labwatt("promote", tmp_path, TASK, 2)
    assert Store(tmp_path).live(TASK).version == "2"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ((changed(WBC, required=False), PH, changed(NITRITE, words=(*NITRITE.words, "x"))), ""),
        ((WBC, PH, changed(NITRITE, kind="grade", words=("NEG", "Pos"))), ""),
        ((PH, WBC, NITRITE), "the columns of packed specimens change"),
        ((WBC, changed(PH, required=True), NITRITE), "ph becomes required"),
        ((changed(WBC, unit="/uL"), PH, NITRITE), "unit of wbc changes"),
        ((WBC, PH, changed(NITRITE, words=("positive", "negative"))), "other indexes"),
        ((WBC, PH, changed(NITRITE, words=("positive", "x"))), "loses the words negative"),
        ((*FIELDS, Field(name="age", kind="number")), "age is new and required"),
    ],
)
def test_breaking_changes(fields, expected):
    old, new = (TableKind(draft(fields=some).spec).describe() for some in (FIELDS, fields))
    changes = "; ".join(breaking_changes(old, new))
    assert expected in changes
    assert bool(changes) == bool(expected)
