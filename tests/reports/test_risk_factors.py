import re
from dataclasses import replace

import numpy as np

from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.table import TableSpec
from labwatt.lab.schema import Schema, Target
from labwatt.reports.risk_factors import risk_factors_section
from tests.support.clinic import SCHEMA, clinic, trained


def section(rows, scores_by_model, schema=SCHEMA):
    models = [
        trained(name, rows)[1].model(
            ModelCard(
                name=name,
                description=name,
                backend="neural",
                cutoff=None,
                validation_score=score,
                figures={},
            )
        )
        for name, score in scores_by_model.items()
    ]
    classes = ("well", "ill", "gravely ill")[: rows.classes]
    target = Target(column="outcome", classes=classes, class_of_word={})
    return str(risk_factors_section(models, TableSpec(inputs=schema, target=target), rows.features))


def ranking(html):
    """The text of each row's cells: field, share, bar, lowest at, highest at, odds ratio."""
    rows = re.findall(r"<tr>(.*?)</tr>", html, re.S)[1:]
    return [re.findall(r"<td.*?>(.*?)</td>", row) for row in rows]


def test_ranks_the_true_factors_by_the_best_explainable_model():
    html = section(clinic(), {"lr": 0.7, "rks": 0.95, "dlr-b": 0.9})
    potassium, ward, alt = ranking(html)[:3]
    assert [potassium[0], ward[0], alt[0]] == ["1. Potassium (mmol/L)", "2. Ward", "3. ALT (U/L)"]
    assert 3.9 < float(potassium[3].split()[0]) < 4.5
    assert ward[4] == "south"
    assert 6 < float(ward[5]) < 24  # truly exp(2.5), about 12
    assert re.search(r"leaves out .*Site", html)
    drawn = set(re.findall(r">([^<]+)</text>", html))
    assert {"Potassium (mmol/L)", "south", "dlr-b", "lr"} <= drawn
    assert "rks" not in drawn


def test_many_classes_get_a_line_each():
    html = section(clinic(3), {"dlr-b": 0.9, "lr": 0.7})
    assert ranking(html)[0][0] == "1. Potassium (mmol/L)"
    assert {"well", "ill", "gravely ill"} <= set(re.findall(r">([^<]+)</text>", html))


def test_is_empty_when_no_model_can_explain():
    assert section(clinic(count=100), {"rks": 0.9}) == ""


def test_says_so_when_no_field_matters():
    rows = clinic(count=100)
    html = section(replace(rows, features=np.zeros_like(rows.features)), {"dlr-b": 0.5})
    assert "No field moves the score" in html


def test_a_field_that_matters_only_by_being_missing_is_not_given_a_ratio():
    rows = clinic(count=200)
    rows.features[rows.labels == 1, 4] = np.nan
    assert ranking(section(rows, {"lr": 0.9}))[0][::3] == ["1. Site", "only whether it is missing"]


def test_users_text_stays_text():
    words = ("north", "<img src=x>", "$a$", "_west", "new")
    ward = SCHEMA.fields[3].model_copy(update={"name": "<b>Ward</b>", "words": words})
    schema = Schema(fields=(*SCHEMA.fields[:3], ward, SCHEMA.fields[4]))
    html = section(clinic(), {"dlr-b": 0.9}, schema)
    assert "&lt;b&gt;Ward" in html and "$a$" in html
    assert "<b>" not in html and "<img" not in html
