"""Regenerates the Python stubs in labwatt_client from protos/."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROTOS = ROOT / "protos"
STUBS = ROOT / "clients/python/labwatt_client/stubs"


def protoc(*arguments: str) -> None:
    """Runs the protobuf compiler, with the plugins of this Python environment."""
    plugins_first = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", *arguments]
    subprocess.run(command, check=True, env=os.environ | {"PATH": plugins_first})


def relocate(stub: Path) -> str:
    """Returns a stub's source with its imports pointed at labwatt_client.

    As generated, they name `labwatt.v1`, which Python would look for in the server's package.
    """
    source = stub.read_text().replace("from labwatt.v1 import", "from labwatt_client.stubs import")
    source = source.replace(f"'labwatt.v1.{stub.stem}'", f"'labwatt_client.stubs.{stub.stem}'")
    if stub.parent.name == "inference":
        # tritonclient and MLServer claim the same symbols in protobuf's default pool.
        source = source.replace("_descriptor_pool.Default()", "_descriptor_pool.DescriptorPool()")
    return source


def main() -> None:
    """Writes the messages of every proto file, and the service stub of the public one."""
    with tempfile.TemporaryDirectory() as scratch:
        protos = sorted(map(str, PROTOS.rglob("*.proto")))
        protoc(f"--python_out={scratch}", f"--mypy_out=quiet:{scratch}", *protos)
        public = str(PROTOS / "labwatt/v1/diagnostics.proto")
        protoc(f"--grpc_python_out={scratch}", f"--mypy_grpc_out=quiet:{scratch}", public)
        for stub in Path(scratch).rglob("*.py*"):
            (STUBS / stub.name).write_text(relocate(stub))


if __name__ == "__main__":
    main()
