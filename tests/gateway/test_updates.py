import shutil
import threading
from contextlib import contextmanager

import pytest
from grpc import StatusCode

from labwatt.bundle.store import Store
from tests.support.bundles import TASK, add_version, probability, profile, request
from tests.support.servers import call_error, eventually, outcome, serving


@contextmanager
def polling(folder, *options):
    options = "--poll-seconds=0.05", *options
    with serving(folder, *options) as server, server.client(retry=False) as client:
        yield client


def go_live(folder, version, **only_models):
    store = Store(folder)
    live = store.live(TASK).promoting(version)
    store.set_live(TASK, live.model_copy(update={"only_models": only_models}))


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_promotions_lose_no_call_and_mix_no_versions(tmp_path, options):
    for shift in range(5):
        add_version(tmp_path, shift=shift)
    answers, done = [], threading.Event()
    with polling(tmp_path, *options) as client:

        def call_until_done():
            while not done.wait(0.002):
                answers.append(outcome(client.predict, request()))

        caller = threading.Thread(target=call_until_done)
        caller.start()
        try:
            for version in "234515":
                go_live(tmp_path, version)
                eventually(lambda v=version: answers and answers[-1].version == v)
        finally:
            done.set()
            caller.join()
    for answer in answers:
        expected = probability(shift=int(answer.version) - 1)
        assert answer.results[0].prediction.probability == pytest.approx(expected)


def test_a_bad_version_is_reported_while_the_old_one_serves(tmp_path):
    add_version(tmp_path)
    graph = add_version(tmp_path, shift=1).folder / "graphs/lean.onnx"
    add_version(tmp_path, miscalibrated=["lr"])
    whole = graph.read_bytes()
    graph.write_bytes(whole[:50])
    with polling(tmp_path) as client:
        for version, words in (("3", "lr gives other answers"), ("2", "checksum")):
            go_live(tmp_path, version)
            eventually(lambda words=words: words in str(client.status().problems))
            assert client.status().ready
            assert client.predict(request()).version == "1"

        graph.write_bytes(whole)
        eventually(lambda: client.predict(request()).version == "2")
        assert not client.status().problems


def test_a_model_that_fails_its_check_is_not_served_or_replaced_in_silence(tmp_path):
    add_version(tmp_path, miscalibrated=["lean"])
    with polling(tmp_path) as client:
        error = call_error(client.predict, request())
        assert (error.code, "other answers" in str(error)) == (StatusCode.UNAVAILABLE, True)
        assert client.predict(request(allow_fallback=True)).model == "forest"


def test_limits_profiles_and_new_tasks_are_followed(tmp_path):
    bundle = add_version(tmp_path)
    add_version(tmp_path)
    with polling(tmp_path) as client:
        costs = profile({"weak": 1, "lr": 4, "lean": 3, "forest": 2})
        Store(tmp_path).set_profile(bundle, costs)
        eventually(lambda: client.predict(request(min_auroc=0.6)).model == "forest")

        trial = request(version="2", allow_trial=True)
        assert client.predict(trial).model == "lean"
        go_live(tmp_path, "1", **{"1": ("lr",), "2": ("forest",)})
        eventually(lambda: client.predict(request()).model == "lr")
        assert client.predict(trial).model == "forest"
        assert call_error(client.predict, request(model="lean")).code == StatusCode.NOT_FOUND

        add_version(tmp_path, task="sepsis")
        eventually(lambda: "sepsis" in client.status().live_versions)
        shutil.rmtree(tmp_path / "sepsis")
        eventually(lambda: outcome(client.task, "sepsis") == StatusCode.NOT_FOUND)


def test_a_version_number_that_is_used_again_is_a_new_bundle(tmp_path):
    add_version(tmp_path)
    second = add_version(tmp_path, shift=1)
    with polling(tmp_path) as client:
        client.predict(request(version="2", allow_trial=True))
        shutil.rmtree(second.folder)
        assert add_version(tmp_path, shift=-1).version == "2"
        go_live(tmp_path, "2")
        eventually(lambda: client.predict(request()).version == "2")
        found = client.predict(request()).results[0].prediction.probability
        assert found == pytest.approx(probability(shift=-1))


def test_a_store_that_vanishes_leaves_the_loaded_versions_serving(tmp_path):
    add_version(tmp_path / "models")
    with polling(tmp_path / "models") as client:
        (tmp_path / "models").rename(tmp_path / "away")
        eventually(lambda: "store cannot be read" in str(client.status().problems))
        assert client.predict(request()).version == "1"


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_an_empty_folder_in_the_stores_place_leaves_the_models_serving(tmp_path, options):
    store = tmp_path / "store"
    add_version(store)
    with polling(store, *options) as client:
        (store / TASK).rename(tmp_path / "unmounted")
        eventually(lambda: "mount its volume again" in str(client.status().problems))
        assert client.status().ready
        assert [client.predict(request(model=m)).model for m in ("lean", "lr")] == ["lean", "lr"]

        (tmp_path / "unmounted").rename(store / TASK)
        eventually(lambda: not client.status().problems)
