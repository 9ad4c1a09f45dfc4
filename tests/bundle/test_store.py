import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from labwatt.bundle.store import Store
from labwatt.core.errors import BundleError, InputError
from tests.support.bundles import TASK, add_version, draft


def test_the_first_version_stays_live_and_trainings_may_race(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        bundles = list(pool.map(lambda _: add_version(tmp_path), range(11)))
    store, numbers = Store(tmp_path), [str(number) for number in range(1, 12)]
    assert sorted((bundle.version for bundle in bundles), key=int) == numbers
    assert (store.versions(TASK), store.live(TASK).version) == (numbers, "1")
    assert [path.name for path in tmp_path.iterdir()] == [TASK]


def test_a_failed_write_leaves_the_store_as_it_was(tmp_path):
    add_version(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(OSError, match="too long"):
        Store(tmp_path).add(draft(), "", {"a.txt": b"", "x" * 300: b""})
    assert sorted(tmp_path.rglob("*")) == before


def test_damage_to_any_file_is_found(tmp_path):
    folder = add_version(tmp_path).folder
    for path in (path for path in folder.rglob("*") if path.is_file()):
        whole = path.read_bytes()
        path.write_bytes(whole[:9] + bytes([whole[9] ^ 1]) + whole[10:])
        with pytest.raises(BundleError, match="checksum"):
            Store(tmp_path).bundle(TASK, "1").verify()
        path.write_bytes(whole)


def test_a_later_format_is_refused(tmp_path):
    folder = add_version(tmp_path).folder
    later = json.dumps({"format_version": 99}).encode()
    (folder / "manifest.json").write_bytes(later)
    (folder / "manifest.sha256").write_text(hashlib.sha256(later).hexdigest())
    with pytest.raises(BundleError, match="format version 99: upgrade"):
        Store(tmp_path).bundle(TASK, "1")


def test_a_bundle_in_another_tasks_folder_is_refused(tmp_path):
    add_version(tmp_path).folder.parent.rename(tmp_path / "sepsis")
    with pytest.raises(BundleError, match="answers the task 'uti'"):
        Store(tmp_path).bundle("sepsis", "1")


@pytest.mark.parametrize("name", ["", "../up", "a.b", "a b", ".hidden", "line\n"])
def test_task_names(tmp_path, name):
    with pytest.raises(InputError, match="cannot name a task"):
        Store(tmp_path).check_can_add(name)
