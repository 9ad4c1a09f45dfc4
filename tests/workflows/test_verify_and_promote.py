"""`labwatt.verify` and `labwatt.promote`, as a notebook calls them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import labwatt
from labwatt.bundle.store import Store
from tests.support.bundles import FIELDS, TASK, add_version, probability


@pytest.fixture(scope="module")
def site():
    random = np.random.default_rng(0)
    wbc = random.uniform(0, 60, 300).round(1)
    chance = np.array([probability(row=(each, 6, 0)) for each in wbc])
    culture = np.where(random.random(300) < chance, "positive", "negative")
    return pd.DataFrame({"wbc": wbc, "ph": 6, "nitrite": "negative", "culture": culture})


def test_a_frame_is_verified_in_silence_and_no_file_appears(
    store, site, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    result = labwatt.verify(
        site, task=TASK, target="culture", models=store, only=["lr", "lean"], min_sensitivity=1
    )
    assert [each.name for each in result.models] == ["lean", "lr"]
    area = roc_auc_score(site["culture"], site["wbc"])
    assert result.models[0].figures["auroc"].value == pytest.approx(area)
    assert (result.passed, result.accepted, result.specimens) == (False, [], 300)
    assert "lean fails sensitivity" in repr(result)
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_the_page_is_written_on_request_and_identifies_the_frame(store, site, tmp_path):
    page = tmp_path / "pages" / "site.html"
    result = labwatt.verify(site, task=TASK, target="culture", models=store, only="lr", page=page)
    assert result.sha256_by_file["the data frame"] in page.read_text()


def test_a_promotion_says_what_it_changed(tmp_path, capfd):
    add_version(tmp_path)
    add_version(tmp_path)
    promotion = labwatt.promote(str(tmp_path), TASK, 2, only=["lean"])
    assert (promotion.version, promotion.only, promotion.superseded) == ("2", ("lean",), ("1",))
    assert "will fail: weak, lr, forest" in promotion.notices[0]
    assert labwatt.promote(tmp_path, TASK, "previous").rolled_back == ("2",)
    assert capfd.readouterr() == ("", "")


def test_a_promotion_that_would_break_callers_changes_nothing(tmp_path):
    add_version(tmp_path)
    add_version(tmp_path, fields=FIELDS[:2])
    with pytest.raises(labwatt.InputError, match="nitrite is gone"):
        labwatt.promote(tmp_path, task=TASK, version=2)
    assert Store(tmp_path).live(TASK).version == "1"


def test_an_argument_of_the_wrong_type_is_named(store):
    with pytest.raises(labwatt.InputError, match="models: Input should be a path"):
        labwatt.promote(None, TASK, 1)
    with pytest.raises(labwatt.InputError, match="task: Input should be text"):
        labwatt.promote(store, 1, TASK)
