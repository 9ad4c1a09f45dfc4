"""The servers that the serving benchmark compares, and how each is installed and started."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..processes import LABWATT, Argument

PEERS = Path(__file__).parent / "peers"
EMBEDDED, SPLIT, BASELINE = "labwatt", "labwatt --split", "baseline"
TRITON, TRITON_USUAL = "Triton", "Triton, usual scheduling"
TRITON_BATCHING, TRITON_WAITING = "Triton, batching", "Triton, waiting for 32"
TUNED_KSERVE, TUNED_MLSERVER = "KServe, tuned", "MLServer, tuned"
KSERVE, MLSERVER = "KServe", "MLServer"
TRITONS = (TRITON, TRITON_USUAL, TRITON_BATCHING, TRITON_WAITING)

# The tuned peers get the scheduling policy that labwatt gives itself.
_AS_LABWATT = ("chrt", "--batch", "0")
_SERVERS = {
    "triton": TRITONS,
    "kserve": (KSERVE, TUNED_KSERVE),
    "mlserver": (MLSERVER, TUNED_MLSERVER),
}
# Each line is one `pip install`.
_REQUIREMENTS = {
    # With NumPy 2, Triton answers with empty tensors.
    "triton": ["numpy<2 onnxruntime", "--no-deps nvidia-pytriton==0.7.0"],
    "kserve": ["kserve==0.21.0 onnxruntime uvloop"],
    "mlserver": [
        "mlserver==1.7.1 uvloop==0.21.0 onnxruntime xgboost-cpu scikit-learn",
        # With its dependencies, it would add XGBoost's build for GPUs.
        "--no-deps mlserver-xgboost==1.7.1",
    ],
}
_TRITON_CONFIG = """
backend: "python"
max_batch_size: 256
input { name: "features" data_type: TYPE_FP32 dims: -1 }
output { name: "probability" data_type: TYPE_FP32 dims: 1 }
instance_group { kind: KIND_CPU count: 1 }
"""
_WAIT_FOR_32 = "dynamic_batching { preferred_batch_size: 32 max_queue_delay_microseconds: 5000 }"


def install(folder: Path, servers: str) -> None:
    """Installs, once, each peer with a server that matches, in an environment of its own."""
    for peer, lines in _REQUIREMENTS.items():
        done = folder / peer / "installed"
        if any(re.search(servers, name) for name in _SERVERS[peer]) and not done.exists():
            # The pip that comes with Python 3.11 fails to resolve MLServer's dependencies.
            venv.create(done.parent, with_pip=True, upgrade_deps=True)
            for line in lines:
                subprocess.run(
                    [done.parent / "bin/pip", "install", "-q", *line.split()], check=True
                )
            done.touch()


def labwatt_in(checkout: Path | None) -> list[Argument]:
    """Returns the command that runs another checkout's labwatt, or else this one's."""
    if checkout is None:
        return [*LABWATT]
    folders = [str(checkout / name) for name in ("services", "clients/python", "loadtest")]
    return ["env", f"PYTHONPATH={':'.join(folders)}", *LABWATT]


@dataclass(frozen=True)
class Launch:
    """What one server is started with."""

    # The folder in which the peers are installed.
    work: Path
    # An empty folder for this server's own files.
    home: Path
    # The gRPC port. The server may also use the next two.
    port: int
    # What labwatt serves, or the file of the model that a peer serves.
    model: Path
    # Another checkout of labwatt, for the server called `BASELINE`.
    baseline: Path | None
    # Whether labwatt also listens for REST calls, as KServe always does.
    has_rest: bool = False


def rest_port(grpc_port: int) -> int:
    """Returns the port on which labwatt or KServe takes REST calls."""
    return grpc_port + 2


def command(name: str, launch: Launch) -> list[Argument]:
    """Writes any files that the named server needs, and returns the command that starts it."""
    lean = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    commands: dict[str, Callable[[], list[Argument]]] = {
        EMBEDDED: partial(_labwatt, launch, None),
        SPLIT: partial(_labwatt, launch, None, "--split"),
        BASELINE: partial(_labwatt, launch, launch.baseline),
        TRITON: lambda: [*_AS_LABWATT, *_triton(launch)],
        TRITON_USUAL: partial(_triton, launch),
        TRITON_BATCHING: lambda: [*_AS_LABWATT, *_triton(launch, "dynamic_batching {}")],
        TRITON_WAITING: lambda: [*_AS_LABWATT, *_triton(launch, _WAIT_FOR_32)],
        TUNED_KSERVE: lambda: [*_AS_LABWATT, *_kserve(launch), "--tuned"],
        TUNED_MLSERVER: lambda: [*_AS_LABWATT, *_mlserver(launch, "mlserver_model.Mrsa", **lean)],
        KSERVE: partial(_kserve, launch),
        MLSERVER: partial(_mlserver, launch, "mlserver_xgboost.XGBoostModel"),
    }
    return commands[name]()


def _labwatt(launch: Launch, checkout: Path | None, *options: str) -> list[Argument]:
    ports = f"--port={launch.port}", f"--metrics-port={launch.port + 1}"
    audit = f"--audit-dir={launch.home}"
    if launch.has_rest:
        options += (f"--http-port={rest_port(launch.port)}",)
    return [*labwatt_in(checkout), "serve", launch.model, *ports, audit, *options]


def _triton(launch: Launch, batching: str = "") -> list[Argument]:
    python = "{}.{}".format(*sys.version_info)
    environment = launch.work / "triton"
    packages = environment / f"lib/python{python}/site-packages"
    triton = packages / "pytriton/tritonserver"
    folder = shutil.copytree(PEERS, launch.home / "mrsa/1")
    shutil.copy(PEERS / "triton_model.py", folder / "model.py")
    shutil.copy(launch.model, folder / "graph.onnx")
    stub = triton / f"python_backend_stubs/{python}/triton_python_backend_stub"
    if not (triton / "backends/python" / stub.name).exists():
        shutil.copy(stub, triton / "backends/python")
    (folder.parent / "config.pbtxt").write_text(_TRITON_CONFIG + batching)
    libraries = f"{packages / 'nvidia_pytriton.libs'}:{sysconfig.get_config_var('LIBDIR')}"
    return [
        # Triton's Python takes its packages from the first `python3` on the path.
        *("env", f"PATH={environment / 'bin'}:/usr/bin:/bin", f"LD_LIBRARY_PATH={libraries}"),
        triton / "bin/tritonserver",
        *(f"--model-repository={launch.home}", f"--backend-directory={triton / 'backends'}"),
        *("--grpc-address=127.0.0.1", f"--grpc-port={launch.port}"),
        *("--allow-http=false", "--allow-metrics=false", "--log-info=false"),
        "--grpc-infer-allocation-pool-size=64",
    ]


def _kserve(launch: Launch) -> list[Argument]:
    ports = f"--grpc_port={launch.port}", f"--http_port={rest_port(launch.port)}"
    return [launch.work / "kserve/bin/python", PEERS / "kserve_model.py", launch.model, *ports]


def _mlserver(launch: Launch, runtime: str, **settings: object) -> list[Argument]:
    home, port = shutil.copytree(PEERS, launch.home, dirs_exist_ok=True), launch.port
    ports = {"grpc_port": port, "http_port": port + 1, "metrics_port": port + 2}
    folders = {"metrics_dir": str(home / "metrics"), "environments_dir": str(home / "envs")}
    (home / "settings.json").write_text(json.dumps(ports | folders | settings))
    card = {"name": "mrsa", "implementation": runtime, "parameters": {"uri": str(launch.model)}}
    (home / "model-settings.json").write_text(json.dumps(card))
    return [launch.work / "mlserver/bin/mlserver", "start", home]
