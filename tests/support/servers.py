"""Real labwatt processes on free loopback ports."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from labwatt_client import CallError, Client

LABWATT = (sys.executable, "-m", "labwatt")


def labwatt(*arguments, check=True, **options):
    """Runs a command to its end."""
    command = [*LABWATT, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def failure(*arguments, **options):
    """The one sentence with which a command refuses."""
    result = labwatt(*arguments, check=False, **options)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr, result.stderr
    return result.stderr.strip().splitlines()[-1]


def free_port():
    """For a service that must be found at the same place after a restart."""
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return placeholder.getsockname()[1]


def eventually(condition, seconds=60):
    """Polls until `condition()` is truthy, and returns that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


@dataclass
class Service:
    process: subprocess.Popen
    log_path: Path
    address: str = ""
    metrics_url: str = ""
    http_url: str = ""

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    def client(self, **options):
        return Client(self.address, **options)

    def log(self):
        return self.log_path.read_text()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        with urllib.request.urlopen(self.metrics_url, timeout=30) as response:
            families = text_string_to_metric_families(response.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def child_pids(self):
        """The processes that `serve --split` has started. This needs Linux."""
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def child_pid(self, *command):
        """The child that runs this labwatt command."""
        words = "\0".join(("labwatt", *command))
        (pid,) = (p for p in self.child_pids() if words in Path(f"/proc/{p}/cmdline").read_text())
        return pid

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)


@contextmanager
def running(*arguments, env=None, cwd=None, until="Serving on", program=None, stdin=None):
    """Starts any service command, and waits for the line in which it says where it listens."""
    with tempfile.NamedTemporaryFile() as log:
        command = [*(program or LABWATT), *map(str, arguments)]
        environment = os.environ | (env or {})
        with subprocess.Popen(
            command,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=environment,
            cwd=cwd,
        ) as process:
            service = Service(process, Path(log.name))
            try:
                line = ""
                while not line.startswith(until):
                    line = process.stdout.readline()
                    assert line, f"{arguments[0]} ended early:\n{service.log()}"
                    if line.startswith("Metrics on"):
                        service.metrics_url = line.split()[-1]
                    if line.startswith("HTTP on"):
                        service.http_url = line.split()[-1]
                service.address = line.split()[-1]
                yield service
            finally:
                try:
                    service.stop()
                finally:
                    process.kill()


@contextmanager
def program(*command):
    """Another maker's server, for as long as the block lasts."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def serving(store, *options, env=None):
    """`labwatt serve`, with metrics. A later `--port` in `options` wins."""
    return running("serve", store, "--port=0", "--metrics-port=0", *options, env=env)


def call_error(call, *arguments):
    with pytest.raises(CallError) as caught:
        call(*arguments)
    return caught.value


def outcome(call, *arguments):
    """The response, or the status code of the failure."""
    try:
        return call(*arguments)
    except CallError as error:
        return error.code


@contextmanager
def overdrawn(store, batch):
    """Yields a client of a server that is so far over its power budget that it sheds the batch."""
    options = "--power-budget=0.01mW", "--meter=none"
    with serving(store, *options) as server, server.client(retry=False) as client:
        eventually(lambda: outcome(client.predict, batch) == grpc.StatusCode.RESOURCE_EXHAUSTED)
        yield client
