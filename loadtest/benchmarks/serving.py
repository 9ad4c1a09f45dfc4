"""labwatt beside a server that does nothing, KServe and MLServer, on the same MRSA model.

    python -m loadtest.benchmarks.serving TABLES WORK

TABLES holds `mrsa_maldi_cgmh` and `urinalysis_kansas`. WORK keeps the peers' environments and the
models between runs. Needs Linux, h2load, unshare and ip: KServe listens on every interface, so
everything runs in a network namespace that has only loopback.
"""

import argparse
import os
import random
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import grpc
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.energy.settings import EnergySettings
from labwatt.files.dataset import read_dataset
from labwatt.files.options import FileOptions
from labwatt.lab.guard.table import TableGuard
from labwatt.training.table.families.xgb import LeanFamily
from labwatt.training.table.family import LabelledRows
from labwatt.workflows.inputs.table import TableInputs
from labwatt.workflows.notices import Notices
from labwatt_client import Client, pb, predict_request
from labwatt_client.stubs import open_inference_pb2 as oip

from . import contestants, h2load, serving_report
from .contestants import EMBEDDED, MLSERVER, NOTHING, SPLIT, TUNED_PEERS
from .h2load import INFER, PREDICT
from .processes import Service, child, run
from .serving_report import BATCH, NAMED, NAMED_32, ONE, ONE_32, STREAM, Measured

BATCH_SPECIMENS = 256
STREAM_MESSAGES = 500
NAMED_VALUES = 15
_ISOLATED = "_LABWATT_BENCHMARK_ISOLATED"
_MODEL = LeanFamily.name

Features = NDArray[np.float32]


@dataclass(frozen=True)
class Workload:
    """One kind of call, and the names of the servers that are sent it."""

    name: str
    servers: Sequence[str]
    method: str
    message: bytes
    in_flight: int = 1
    specimens_per_message: int = 1
    messages_per_call: int = 1


def train(tables: Path, store: Path) -> None:
    """Trains the MRSA task, and a small urinalysis task for the calls with named values."""
    mrsa, urine = tables / "mrsa_maldi_cgmh", next((tables / "urinalysis_kansas").glob("*.txt"))
    options = "--target=Label", "--positive=R", "--task=mrsa", "--out", store
    run("train", mrsa / "train.csv", "--test", mrsa / "test.csv", *options)
    columns = urine.read_text().splitlines()[0].split("\t")
    fields = [name for name in columns if not name.startswith("UCX")]
    dropped = ",".join(["UCX_abnormal_alt", *fields[NAMED_VALUES:]])
    options = "--target=UCX_abnormal", f"--drop={dropped}", "--task=urine", "--out", store
    run("train", urine, f"--only={_MODEL}", *options)


def export_model(tables: Path, store: Path, booster: Path) -> Features:
    """Saves the bundle's model as XGBoost's own file, and returns specimens to send."""
    bundle = Store(store).bundle("mrsa", "1")
    spec = bundle.manifest.spec
    assert isinstance(spec, TableSpec) and bundle.manifest.default_model == _MODEL
    training, test = (
        read_dataset(tables / "mrsa_maldi_cgmh" / name, FileOptions(), spec.inputs, spec.target)
        for name in ("train.csv", "test.csv")
    )
    rows = LabelledRows(training.features, training.labels, 2, (0,) * len(spec.inputs.fields))
    LeanFamily().fit(rows, bundle.cards[_MODEL].settings).booster.save_model(booster)
    # The peers refuse nothing, so every server is sent specimens that labwatt scores.
    refused = list(TableGuard(spec.inputs).check(test.features).refusals)
    return np.delete(test.features, refused, axis=0)[:BATCH_SPECIMENS]


def infer_message(features: Features) -> bytes:
    """Returns the specimens as a serialised Open Inference request."""
    request = oip.ModelInferRequest(model_name="mrsa", raw_input_contents=[features.tobytes()])
    request.inputs.add(name="features", datatype="FP32", shape=features.shape)
    return request.SerializeToString()


def call(server: Service, method: str, message: bytes) -> bytes:
    """Sends one serialised message, and returns the serialised reply."""
    with grpc.insecure_channel(server.address) as channel:
        send: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(method)
        return send(message, timeout=30)


def wait_for_answer(server: Service, message: bytes) -> None:
    """Waits until the server answers, and exits if its process ends first."""
    while True:
        try:
            call(server, INFER, message)
        except grpc.RpcError:
            if server.process.poll() is not None:
                sys.exit(f"This ended: {server.process.args!r}")
            time.sleep(0.05)
        else:
            return


def check_agreement(servers: dict[str, Service], features: Features) -> None:
    """Raises unless every server gives the same probabilities as labwatt."""

    def probabilities(name: str) -> Features:
        reply = call(servers[name], INFER, infer_message(features))
        return np.frombuffer(oip.ModelInferResponse.FromString(reply).raw_output_contents[0], "<f4")

    ours = probabilities(EMBEDDED)
    for name in servers.keys() - {NOTHING}:
        found, expected = probabilities(name), ours
        if name == MLSERVER:  # XGBoost's own file lacks the calibration, a line in the log-odds.
            line = np.polyfit(logit(found), logit(ours), 1)
            found, expected = np.polyval(line, logit(found)), logit(ours)
        np.testing.assert_allclose(found, expected, atol=1e-4 if name == MLSERVER else 1e-6)


def workloads(tables: Path, servers: dict[str, Service], features: Features) -> Iterator[Workload]:
    """Yields every kind of call that is measured."""
    with Client(servers[EMBEDDED].address) as client:
        mrsa, urine = client.task("mrsa"), client.task("urine")
    file = next((tables / "urinalysis_kansas").glob("*.txt"))
    whole = next(
        each
        for each in TableInputs(urine, file, FileOptions(), Notices()).named_specimens()
        if all(value.text != "not_reported" for value in each.values.values())
    )
    assert len(whole.values) == NAMED_VALUES
    named = predict_request("urine", [whole]).SerializeToString()

    def packed(rows: Features) -> bytes:
        specimens = pb.PackedSpecimens(schema_hash=mrsa.schema_hash, features=rows.tobytes())
        return predict_request("mrsa", specimens).SerializeToString()

    one, ours = infer_message(features[:1]), [EMBEDDED, SPLIT]
    yield Workload(ONE, list(servers), INFER, one)
    yield Workload(ONE_32, list(servers), INFER, one, in_flight=32)
    yield Workload(NAMED, [NOTHING, EMBEDDED], PREDICT, named)
    yield Workload(NAMED_32, [NOTHING, EMBEDDED], PREDICT, named, in_flight=32)
    streamed = packed(features[:1])
    yield Workload(STREAM, [NOTHING, *ours], f"{PREDICT}Stream", streamed, 1, 1, STREAM_MESSAGES)
    yield Workload(BATCH, ours, PREDICT, packed(features), 1, BATCH_SPECIMENS)
    yield Workload(BATCH, TUNED_PEERS, INFER, infer_message(features), 1, BATCH_SPECIMENS)


def measure(server: Service, load: Workload, calls: int) -> Measured:
    """Sends this many calls with h2load, and returns what they cost the server."""
    answer = call(server, load.method.removesuffix("Stream"), load.message)
    before = server.cpu_seconds()
    sent = h2load.send(
        server.address,
        load.method,
        load.message,
        calls,
        f"-m{load.in_flight}",
        messages_per_call=load.messages_per_call,
    )
    cpu_seconds = server.cpu_seconds() - before
    messages = calls * load.messages_per_call
    if sent.response_bytes < 0.99 * messages * (len(answer) + h2load.FRAME_HEADER.size):
        sys.exit(f"Some calls of {load.name} failed on {server.process.args!r}.")
    specimens = messages * load.specimens_per_message
    return Measured(cpu_seconds / specimens, sent.median_latency_seconds, specimens / sent.seconds)


def compare(
    servers: dict[str, Service], loads: Sequence[Workload], rounds: int, seconds: float
) -> dict[tuple[str, str], list[Measured]]:
    """Returns each round's figures by workload and server. A round runs them in shuffled order."""
    turns = []
    for load in loads:
        for name in load.servers:
            warm_up = measure(servers[name], load, max(2, 200 // load.messages_per_call))
            specimens_per_call = load.specimens_per_message * load.messages_per_call
            calls = round(seconds * warm_up.specimens_per_second / specimens_per_call)
            turns.append((load, name, max(calls, 4 * load.in_flight)))
    results, shuffler = defaultdict(list), random.Random(0)
    for _ in range(rounds):
        for load, name, calls in shuffler.sample(turns, len(turns)):
            results[load.name, name].append(measure(servers[name], load, calls))
    return results


def main() -> None:
    """Installs and trains if need be, and then runs again in a private network to measure."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1, help="of each turn in a round")
    parser.add_argument("--plot", type=Path, help="write the headline here, as SVG")
    arguments = parser.parse_args()
    tables, work = arguments.tables, arguments.work.resolve()
    store, booster = work / "models", work / "booster.json"
    if not os.getenv(_ISOLATED):
        contestants.install(work)
        if not (store / "urine").exists():
            train(tables, store)
        isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        os.execvpe("unshare", [*isolated, *sys.orig_argv], os.environ | {_ISOLATED: "1"})

    features = export_model(tables, store, booster)
    commands = contestants.commands(work, store, store / f"mrsa/1/graphs/{_MODEL}.onnx", booster)
    servers, start_seconds = {}, {}
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, work / "audit", ignore_errors=True)
        for name, (port, command) in commands.items():
            started = time.perf_counter()
            servers[name] = Service(stack.enter_context(child(*command)), f"127.0.0.1:{port}")
            wait_for_answer(servers[name], infer_message(features[:1]))
            start_seconds[name] = time.perf_counter() - started
        check_agreement(servers, features)
        loads = list(workloads(tables, servers, features))
        results = compare(servers, loads, arguments.rounds, arguments.seconds)
        megabytes = {name: server.megabytes() for name, server in servers.items()}

    price = EnergySettings().joules_per_cpu_second
    medians = {
        key: Measured(*map(median, zip(*each, strict=True))) for key, each in results.items()
    }
    serving_report.print_figures(medians, price, megabytes, start_seconds)
    if arguments.plot:
        arguments.plot.write_text(serving_report.headline_plot(medians, price), "utf-8")


if __name__ == "__main__":
    main()
