"""Makes the compiled kernel callable, with LLVM alone."""

import ctypes

from llvmlite import binding as llvm

ENTRY_POINT = "labwatt_sum_leaves"
# This is the signature of `kernel.sum_leaves`. ctypes releases the GIL for the call.
_PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10, *[ctypes.c_ssize_t] * 4)


def host_machine() -> llvm.TargetMachine:
    """Returns LLVM's description of this processor, with all of its vector instructions."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    features = llvm.get_host_cpu_features().flatten()
    return target.create_target_machine(llvm.get_host_cpu_name(), features, opt=3, jit=True)


class LinkedKernel:
    """An object file, loaded into this process. `sum_leaves` is valid only while this lives."""

    def __init__(self, machine_code: bytes) -> None:
        # Where a policy forbids running generated code, LLVM would link it anyway, and the first
        # call would crash the process. This raises `OSError` instead.
        llvm.check_jit_execution()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        self._engine.finalize_object()
        self.sum_leaves = _PROTOTYPE(self._engine.get_function_address(ENTRY_POINT))
