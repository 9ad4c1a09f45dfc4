"""Which versions are in service, and that promotions never lose a limit."""

import dataclasses
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from labwatt import promote
from labwatt.bundle.manifest import Floor
from labwatt.bundle.store import Store
from labwatt.cli.training import print_result
from labwatt.core.errors import BundleError, InputError, NotFoundError
from labwatt.workflows.train_result import TrainingResult
from tests.support.bundles import TASK, add_version, draft

LIVE, SUPERSEDED, ROLLED_BACK, NEVER = "live", "superseded", "rolled back", "not promoted"


@pytest.fixture(scope="module")
def four_versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for _ in range(4):
        add_version(folder)
    return folder


@pytest.fixture
def store(four_versions, tmp_path):
    return Store(shutil.copytree(four_versions, tmp_path / "models"))


def standings(store):
    return [store.promotions(TASK).standing_of(version) for version in store.versions(TASK)]


def add_version_at_chance(store):
    floor = Floor(figure="auroc", min_value=0.5, chance=0.95)
    return store.add(dataclasses.replace(draft(), floor=floor), "")


@pytest.mark.parametrize(
    ("promotions", "expected"),
    [
        ([], [LIVE, NEVER, NEVER, NEVER]),
        (["2", "4"], [SUPERSEDED, SUPERSEDED, NEVER, LIVE]),
        (["2", "2"], [SUPERSEDED, LIVE, NEVER, NEVER]),
        (["2", "3", "previous"], [SUPERSEDED, LIVE, ROLLED_BACK, NEVER]),
        (["2", "3", "1"], [LIVE, ROLLED_BACK, ROLLED_BACK, NEVER]),
        (["2", "previous", "3"], [SUPERSEDED, ROLLED_BACK, LIVE, NEVER]),
        (["2", "previous", "2", "3"], [SUPERSEDED, SUPERSEDED, LIVE, NEVER]),
        (["2", "previous", "previous"], [ROLLED_BACK, LIVE, NEVER, NEVER]),
    ],
)
def test_promotions_record_what_became_of_each_version(store, promotions, expected):
    for version in promotions:
        promote(store.root, TASK, version)
    assert standings(store) == expected


def test_a_superseded_version_can_be_retired(store):
    promote(store.root, TASK, "2")
    promote(store.root, TASK, "3", retire="1")
    assert standings(store) == [ROLLED_BACK, SUPERSEDED, LIVE, NEVER]
    with pytest.raises(InputError, match="both live and retired"):
        promote(store.root, TASK, "3", retire="3")


def test_a_rollback_does_not_return_to_a_retired_version(store):
    promote(store.root, TASK, "2")
    promote(store.root, TASK, "3", retire="2")
    with pytest.raises(InputError, match="retired"):
        promote(store.root, TASK, "previous")
    assert standings(store) == [SUPERSEDED, ROLLED_BACK, LIVE, NEVER]


@pytest.mark.parametrize(
    ("live", "previous", "expected"),
    [
        ("1", None, [LIVE, NEVER, NEVER, NEVER]),
        ("3", "2", [SUPERSEDED, SUPERSEDED, LIVE, NEVER]),
        ("3", "1", [SUPERSEDED, NEVER, LIVE, NEVER]),
        ("2", "4", [SUPERSEDED, LIVE, NEVER, ROLLED_BACK]),
    ],
)
def test_format_1_is_read_and_its_history_outlasts_a_promotion(store, live, previous, expected):
    path = store.root / TASK / "live.json"
    stored = {"version": live, "previous_version": previous, "only_models": {"1": ["lr"]}}
    path.write_text(json.dumps({"format_version": 1} | stored))
    assert standings(store) == expected
    promote(store.root, TASK, live)
    assert standings(store) == expected
    assert json.loads(path.read_text()).items() >= (stored | {"format_version": 2}).items()


def test_promotions_at_once_keep_every_limit(store):
    limits = {"1": ("lr",), "2": ("lean",), "3": ("forest",), "4": ("lr", "lean")}
    together = threading.Barrier(len(limits))

    def promote_with_limit(version):
        together.wait()
        promote(store.root, TASK, version, only=",".join(limits[version]))

    with ThreadPoolExecutor(len(limits)) as pool:
        list(pool.map(promote_with_limit, limits))
    assert store.live(TASK).only_models == limits


@pytest.mark.parametrize(
    "damage", ['{"version": "2", "only_mod', "", '{"version": "2", "only_models": {"2": []}}', None]
)
def test_a_lost_limit_must_be_stated_again(store, damage):
    promote(store.root, TASK, "1", only="lr")
    promote(store.root, TASK, "2", only="lr")
    path = store.root / TASK / "live.json"
    path.unlink() if damage is None else path.write_text(damage)
    with pytest.raises(InputError, match="state the limit again"):
        promote(store.root, TASK, "2", force=True)
    assert (path.read_text() if path.exists() else None) == damage

    promote(store.root, TASK, "2", only="lr")
    assert standings(store) == [NEVER, LIVE, NEVER, NEVER]
    kept = [each.read_text() for each in path.parent.glob("live.json.damaged-*")]
    assert kept == ([] if damage is None else [damage])
    with pytest.raises(InputError, match="state the limit again"):
        promote(store.root, TASK, "1")
    promote(store.root, TASK, "1", only="all")
    assert store.live(TASK).only_models == {"2": ("lr",)}


def test_a_later_format_is_never_overwritten(store):
    (store.root / TASK / "live.json").write_text('{"format_version": 3}')
    with pytest.raises(BundleError, match="upgrade labwatt"):
        promote(store.root, TASK, "2", only="all", force=True)


def test_a_new_version_does_not_inherit_the_standing_of_a_deleted_one(store):
    promote(store.root, TASK, "4")
    shutil.rmtree(store.root / TASK / "4")
    assert add_version(store.root).version == "5"


def test_the_first_version_that_beats_chance_is_the_first_to_go_live(tmp_path, capsys):
    store = Store(tmp_path)
    for _ in range(2):
        print_result(TrainingResult.of(store, add_version_at_chance(store)))
        advice = capsys.readouterr().out
        assert "No model is clearly better than chance, so it is not live" in advice
        assert "labwatt promote" not in advice
        with pytest.raises(NotFoundError, match="no live version"):
            store.live(TASK)
    print_result(TrainingResult.of(store, add_version(tmp_path)))
    assert "Version 3 of uti is live" in capsys.readouterr().out
    add_version(tmp_path)
    assert standings(store) == [NEVER, NEVER, LIVE, NEVER]


def test_a_version_at_chance_is_promoted_only_by_force_and_not_in_silence(tmp_path, capsys):
    store = Store(tmp_path)
    add_version_at_chance(store)
    with pytest.raises(InputError, match="better than chance"):
        promote(tmp_path, TASK, "1")
    assert standings(store) == [NEVER]
    promote(tmp_path, TASK, "1", force=True, verbose=True)
    assert "better than chance" in capsys.readouterr().err
    assert standings(store) == [LIVE]
