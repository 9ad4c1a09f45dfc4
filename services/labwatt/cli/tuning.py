"""Settings of the whole process, which a command may change although a library should not."""

import atexit
import gc
import os

from labwatt.service.memory import collect_garbage_rarely

_LARGEST_REUSED_BYTES = 16 << 20


def tune_process() -> None:
    """Saves CPU time that would otherwise go on nothing. Call it before NumPy is imported."""
    collect_garbage_rarely()
    # The garbage collector need not walk every object as the process ends.
    atexit.register(gc.freeze)
    # OpenBLAS's idle threads then sleep after 2**18 cycles, where each would spin for 2**28.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    # glibc hands large arrays back to the system, so each batch would fault its pages in afresh.
    # Once it has freed a block of some size, it keeps smaller ones for reuse: see mallopt(3).
    bytes(_LARGEST_REUSED_BYTES)
