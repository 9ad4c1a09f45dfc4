import os
import queue
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from grpc import StatusCode

from tests.support.bundles import add_version, request
from tests.support.servers import call_error, eventually, failure, labwatt, running, serving


@pytest.fixture
def store(tmp_path):
    add_version(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "options", [["--port"], ["--split", "--port"], ["--port=0", "--metrics-port"]]
)
def test_a_taken_port(store, options):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        assert f"Cannot listen on 127.0.0.1:{port}" in failure("serve", store, *options, port)


def test_an_unreachable_server():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert f"No labwatt server answers at {address}" in failure("status", "--server", address)


def test_nothing_to_serve(store):
    assert "is not a folder" in failure("serve", store / "absent")
    assert "holds no task" in failure("serve", store / "uti/1/graphs")
    (store / "uti/1/graphs/lr.onnx").write_bytes(b"cut")
    assert "lr.onnx does not match its checksum" in failure("serve", store)


def test_a_damaged_task_does_not_stop_the_others(store):
    (add_version(store, task="sepsis").folder / "manifest.json").unlink()
    with serving(store) as server, server.client(retry=False) as client:
        assert client.predict(request()).model == "lean"
        assert call_error(client.predict, request(task="sepsis")).code == StatusCode.UNAVAILABLE
        assert "sepsis is not served" in labwatt("status", "--server", server.address).stdout


def test_a_gateway_waits_for_its_first_task(tmp_path):
    environment = {"LABWATT_PORT": "0", "LABWATT_TREES": f"unix:{tmp_path}/absent"}
    with running("gateway", tmp_path, env=environment) as gateway, gateway.client() as client:
        assert labwatt("status", "--server", gateway.address, check=False).returncode == 1
        add_version(tmp_path)
        eventually(lambda: client.status().ready)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
@pytest.mark.parametrize("options", [[], ["--split"]])
def test_after_sigterm_calls_are_answered_while_the_server_drains(store, options):
    with serving(store, "--drain-seconds=3600", *options) as server, server.client() as client:
        gateway_pid = server.child_pid("gateway") if options else server.process.pid
        try:
            server.process.terminate()
            eventually(lambda: not client.status().ready)
            assert client.predict(request()).model == "lean"
        finally:
            os.kill(gateway_pid, signal.SIGKILL)


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_sigterm_ends_idle_streams_and_exits_cleanly(store, options):
    requests = queue.Queue()
    with serving(store, *options) as server, server.client() as client:
        responses = client.predict_stream(iter(requests.get, None))
        requests.put(request())
        assert next(responses).model == "lean"
        server.process.terminate()
        assert "is stopping" in str(call_error(next, responses))
        requests.put(None)
        assert server.process.wait(60) == 0
        assert '"error"' not in server.log()


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_a_server_loads_nothing_that_reads_files_trains_or_reports(store, options):
    environment = {"PYTHONVERBOSE": "1"}
    with serving(store, *options, env=environment) as server, server.client() as client:
        client.predict(request())
        client.tasks()
        client.status()
        loaded = set(re.findall(r"import '([\w.]+)'", server.log()))
    unwanted = {"labwatt.files", "labwatt.training", "labwatt.reports", "pyarrow", "pandas"}
    unwanted |= {"polars", "sklearn", "scipy", "xgboost", "numba", "jax", "matplotlib", "openvino"}
    unwanted |= {"onnx", "llvmlite"}
    assert {"onnxruntime", "labwatt.gateway.kinds.table"} <= loaded
    assert not loaded & unwanted


def test_the_pipeline_loads_no_grpc():
    script = "import sys, labwatt.gateway.local; sys.exit('grpc' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_client_stands_alone():
    script = "import sys, labwatt_client; sys.exit(bool({'labwatt', 'numpy'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", script], check=True)
