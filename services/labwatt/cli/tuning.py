"""Settings of the whole process, which a command may change although a library should not."""

import atexit
import gc
import os

# The default, 700, has the collector walk the same live objects all through the imports.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_LARGEST_REUSED_BYTES = 16 << 20


def tune_process() -> None:
    """Saves CPU time that would otherwise go on nothing. Call it before NumPy is imported."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Nor need it walk them again as the process ends.
    atexit.register(gc.freeze)
    # OpenBLAS's idle threads then sleep after 2**18 cycles, where each would spin for 2**28.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    # glibc hands large arrays back to the system, so each batch would fault its pages in afresh.
    # Once it has freed a block of some size, it keeps smaller ones for reuse: see mallopt(3).
    bytes(_LARGEST_REUSED_BYTES)
