"""Compiles the kernel for this processor, to an object file that runs without numba."""

import gzip
import hashlib
import os
import stat
import zlib
from contextlib import suppress
from importlib import metadata, resources
from pathlib import Path

import platformdirs
from llvmlite import binding as llvm

from labwatt.backends.trees.linker import ENTRY_POINT, host_machine


def machine_code() -> bytes:
    """Returns the compiled kernel, from the user's cache if it is there.

    The cache only saves time, so one that is damaged, is not private or cannot be written is
    passed over.
    """
    # platformdirs raises RuntimeError for a user who has no home folder.
    with suppress(OSError, RuntimeError, EOFError, zlib.error):
        if code := _read_private(_cache_path()):
            return code
    code = _compile()
    with suppress(OSError, RuntimeError):
        _write_private(_cache_path(), code)
    return code


def _read_private(path: Path) -> bytes | None:
    """Returns a file's content, unless another user could have written it. It will be run."""
    if not _is_private(path.parent.stat()):
        return None
    with path.open("rb") as file:
        # The file is compressed for the sake of gzip's checksum.
        return gzip.decompress(file.read()) if _is_private(os.fstat(file.fileno())) else None


def _write_private(path: Path, code: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _is_private(path.parent.stat()):
        path.unlink(missing_ok=True)
        path.touch(mode=0o600, exist_ok=False)
        path.write_bytes(gzip.compress(code))


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _cache_path() -> Path:
    """Names the file after everything that its content depends on."""
    package = resources.files(__package__)
    sources = ("kernel.py", "tables.py", "compiler.py", "linker.py")
    facts = [package.joinpath(source).read_text() for source in sources]
    facts += [metadata.version("numba"), metadata.version("llvmlite"), llvm.get_process_triple()]
    facts += [llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()]
    digest = hashlib.sha256("\n".join(facts).encode()).hexdigest()
    return platformdirs.user_cache_path("labwatt") / f"trees-{digest[:32]}.o.gz"


def _compile() -> bytes:
    import numba

    from labwatt.backends.trees import kernel

    compiled = numba.cfunc(kernel.SIGNATURE, error_model="numpy", forceinline=True)(
        kernel.sum_leaves
    )
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = ENTRY_POINT
    for function in module.functions:
        # LLVM would end the server's process on meeting a name that it cannot link.
        if function.is_declaration and not function.name.startswith("llvm."):
            raise RuntimeError(f"The kernel needs {function.name}, which a server does not have.")
    return bytes(host_machine().emit_object(module))
