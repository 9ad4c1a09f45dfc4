"""Regenerates the Python stubs in labwatt_client from protos/."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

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


def comments_of(file: FileDescriptorProto) -> dict[str, str]:
    """Returns the comment above each definition in a file, under the definition's full name."""
    comments = {}
    for location in file.source_code_info.location:
        if not location.leading_comments:
            continue
        # A path gives, by turns, the number of a list in the descriptor and a position in it.
        part, names = file, [file.package]
        for number, position in zip(location.path[::2], location.path[1::2], strict=True):
            part = getattr(part, part.DESCRIPTOR.fields_by_number[number].name)[position]
            names.append(part.name)
        paragraphs = location.leading_comments.split("\n\n")
        comments[".".join(names)] = "\n\n".join(" ".join(each.split()) for each in paragraphs)
    return comments


def write_comments(proto: str, scratch: str) -> None:
    """Keeps a proto's comments beside its stub, for the OpenAPI document."""
    described = Path(scratch, "descriptors")
    protoc("--include_source_info", f"--descriptor_set_out={described}", proto)
    (file,) = FileDescriptorSet.FromString(described.read_bytes()).file
    text = json.dumps(comments_of(file), indent=2)
    (STUBS / f"{Path(proto).stem}_comments.json").write_text(text + "\n")


def main() -> None:
    """Writes the messages of every proto file, and the public one's service and comments."""
    with tempfile.TemporaryDirectory() as scratch:
        protos = sorted(map(str, PROTOS.rglob("*.proto")))
        protoc(f"--python_out={scratch}", f"--mypy_out=quiet:{scratch}", *protos)
        public = str(PROTOS / "labwatt/v1/diagnostics.proto")
        protoc(f"--grpc_python_out={scratch}", f"--mypy_grpc_out=quiet:{scratch}", public)
        for stub in Path(scratch).rglob("*.py*"):
            (STUBS / stub.name).write_text(relocate(stub))
        write_comments(public, scratch)


if __name__ == "__main__":
    main()
