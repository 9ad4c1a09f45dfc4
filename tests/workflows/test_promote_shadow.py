"""`promote` with `shadow` and `dry_run`."""

import pytest

from labwatt import promote
from labwatt.bundle.store import Store
from labwatt.core.errors import InputError
from labwatt.workflows.models import list_models
from tests.support.bundles import FIELDS, TASK, add_version
from tests.support.servers import labwatt

BREAKING = "4"


@pytest.fixture
def models(tmp_path):
    for fields in FIELDS, FIELDS, FIELDS, FIELDS[:2]:
        add_version(tmp_path, fields=fields)
    return tmp_path


def state(models):
    live = Store(models).live(TASK)
    return live.version, live.shadow_version


def snapshot(folder):
    paths = [folder, *folder.rglob("*")]
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in paths}


def test_a_shadow_lasts_until_it_is_promoted_replaced_retired_or_ended(models):
    steps = [
        (3, {"shadow": True}, ("1", "3"), None),
        (2, {}, ("2", "3"), None),
        ("previous", {}, ("1", "3"), None),
        (3, {}, ("3", None), "3"),
        ("previous", {"shadow": True}, ("3", "1"), None),
        (3, {"retire": "1"}, ("3", None), "1"),
        (2, {"shadow": True}, ("3", "2"), None),
        (BREAKING, {"shadow": True}, ("3", BREAKING), "2"),
        ("none", {"shadow": True}, ("3", None), BREAKING),
    ]
    for version, options, expected, ended in steps:
        promotion = promote(models, TASK, version, **options)
        assert state(models) == (promotion.version, promotion.shadow) == expected
        assert promotion.ended_shadow == ended


def test_a_shadow_is_listed_and_stays_out_of_service(models):
    promotion = promote(models, TASK, BREAKING, shadow=True, only="lr")
    assert "nitrite is gone" in " ".join(promotion.notices)
    (row,) = [row for row in list_models(models)[0] if row["shadow"]]
    assert (row["version"], row["model"], row["standing"]) == (BREAKING, "lr", "not promoted")


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("version", "options", "words"),
    [
        (1, {"shadow": True}, "cannot be the shadow"),
        (2, {"shadow": True, "only": "weak"}, "floor"),
        ("none", {}, "add --shadow"),
        (BREAKING, {}, "nitrite is gone"),
    ],
)
def test_what_is_refused_is_refused_in_a_dry_run_too(models, version, options, words, dry_run):
    with pytest.raises(InputError, match=words):
        promote(models, TASK, version, dry_run=dry_run, **options)
    assert state(models) == ("1", None)


def test_a_dry_run_touches_nothing_and_foretells_the_promotion(models):
    (models / TASK / ".promotion.lock").unlink()
    before = snapshot(models)
    shown = labwatt("promote", models, TASK, 2, "--shadow", "--dry-run").stdout
    assert "Version 2 would be the shadow" in shown
    foretold = promote(models, TASK, 2, only="lr", dry_run=True)
    assert snapshot(models) == before
    assert vars(foretold) == vars(promote(models, TASK, 2, only="lr")) | {"dry_run": True}
    assert foretold.notices


def test_a_dry_run_leaves_a_damaged_record_where_it_is(models):
    (models / TASK / "live.json").write_text("{")
    before = snapshot(models)
    assert "would be kept" in promote(models, TASK, 2, only="all", dry_run=True).notices[-1]
    assert snapshot(models) == before
