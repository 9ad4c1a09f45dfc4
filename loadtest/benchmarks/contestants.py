"""The servers that the serving benchmark compares, and how each is installed and started."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from .processes import LABWATT, Argument

PEERS = Path(__file__).parent / "peers"
FIRST_PORT = 50100
NOTHING, EMBEDDED, SPLIT = "does nothing", "labwatt", "labwatt --split"
TUNED_PEERS = ("KServe, tuned", "MLServer, tuned")
KSERVE, MLSERVER = "KServe", "MLServer"

# The tuned peers get the scheduling policy that labwatt gives itself.
_AS_LABWATT = ("chrt", "--batch", "0")
# Each line is one `pip install`.
_REQUIREMENTS = {
    "kserve": ["kserve==0.21.0 onnxruntime uvloop"],
    "mlserver": [
        "mlserver==1.7.1 uvloop==0.21.0 onnxruntime xgboost-cpu scikit-learn",
        # With its dependencies, it would add XGBoost's build for GPUs.
        "--no-deps mlserver-xgboost==1.7.1",
    ],
}


def install(folder: Path) -> None:
    """Installs each peer in a virtual environment of its own, unless that was done before."""
    for peer, lines in _REQUIREMENTS.items():
        if not (done := folder / peer / "installed").exists():
            # The pip that comes with Python 3.11 fails to resolve MLServer's dependencies.
            venv.create(done.parent, with_pip=True, upgrade_deps=True)
            for line in lines:
                subprocess.run(
                    [done.parent / "bin/pip", "install", "-q", *line.split()], check=True
                )
            done.touch()


def commands(
    folder: Path, store: Path, graph: Path, booster: Path
) -> dict[str, tuple[int, list[Argument]]]:
    """Returns each server's gRPC port and command, by name. It may also use the next two ports."""

    def labwatt(port: int, *options: str) -> list[Argument]:
        ports = f"--port={port}", f"--metrics-port={port + 1}"
        return [*LABWATT, "serve", store, *ports, f"--audit-dir={folder / 'audit'}", *options]

    def kserve(port: int, *options: str) -> list[Argument]:
        ports = f"--grpc_port={port}", f"--http_port={port + 1}"
        return [folder / "kserve/bin/python", PEERS / "kserve_model.py", graph, *ports, *options]

    def mlserver(port: int, runtime: str, model: Path, **settings: object) -> list[Argument]:
        home = shutil.copytree(PEERS, folder / f"mlserver-{port}", dirs_exist_ok=True)
        ports = {"grpc_port": port, "http_port": port + 1, "metrics_port": port + 2}
        folders = {"metrics_dir": str(home / "metrics"), "environments_dir": str(home / "envs")}
        (home / "settings.json").write_text(json.dumps(ports | folders | settings))
        card = {"name": "mrsa", "implementation": runtime, "parameters": {"uri": str(model)}}
        (home / "model-settings.json").write_text(json.dumps(card))
        return [folder / "mlserver/bin/mlserver", "start", home]

    lean = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    ports = range(FIRST_PORT, FIRST_PORT + 70, 10)
    made: dict[str, list[Argument]] = {
        NOTHING: [*_AS_LABWATT, sys.executable, PEERS / "nothing.py", str(ports[0])],
        EMBEDDED: labwatt(ports[1]),
        SPLIT: labwatt(ports[2], "--split"),
        TUNED_PEERS[0]: [*_AS_LABWATT, *kserve(ports[3], "--tuned")],
        TUNED_PEERS[1]: [*_AS_LABWATT, *mlserver(ports[4], "mlserver_model.Mrsa", graph, **lean)],
        KSERVE: kserve(ports[5]),
        MLSERVER: mlserver(ports[6], "mlserver_xgboost.XGBoostModel", booster),
    }
    return {
        name: (port, command) for port, (name, command) in zip(ports, made.items(), strict=True)
    }
