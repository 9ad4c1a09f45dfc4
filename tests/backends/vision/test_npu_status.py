"""A server that cannot use this machine's NPU says why. Only the device's files are simulated."""

import os
import sys

import pytest

from labwatt.backends.vision import devices
from labwatt.core.errors import InputError
from tests.support.detector import trained_detector
from tests.support.servers import eventually, labwatt, running

WITH_ACCELERATORS = """
import pathlib, sys
from labwatt.cli.main import main
from labwatt.backends.vision import devices
root = pathlib.Path(sys.argv.pop(1))
devices._ACCELERATOR_NODES, devices._ACCELERATOR_CLASS = root / "dev", root / "sys"
main()
"""


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    def add(driver):
        (tmp_path / "dev").mkdir()
        (tmp_path / "dev/accel0").touch()
        (tmp_path / "sys/accel0/device").mkdir(parents=True)
        (tmp_path / "sys/accel0/device/driver").symlink_to(f"../../drivers/{driver}")

    monkeypatch.setattr(devices, "_ACCELERATOR_NODES", tmp_path / "dev")
    monkeypatch.setattr(devices, "_ACCELERATOR_CLASS", tmp_path / "sys")
    return add


def test_no_accelerator_or_another_makers_is_no_problem(plug_in):
    assert devices.why_npu_is_unseen() == ""
    plug_in("amdxdna")
    assert devices.why_npu_is_unseen() == ""


def test_naming_an_npu_that_may_not_be_opened_says_which_group_is_needed(plug_in, monkeypatch):
    plug_in("intel_vpu")
    # The tests may run as root, who can open anything.
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(InputError, match="render"):
        devices.devices_to_try("npu")


def test_status_says_why_the_npu_is_not_used(plug_in, tmp_path, tmp_path_factory):
    plug_in("intel_vpu")
    store = trained_detector(tmp_path_factory).bundle.folder.parents[1]
    program = [sys.executable, "-c", WITH_ACCELERATORS, str(tmp_path)]

    def problems_of(server):
        lines = labwatt("status", "--server", server.address).stdout.splitlines()
        return [line for line in lines if line.startswith("Problem")]

    with running("serve", store, "--port=0", program=program) as embedded:
        [problem] = problems_of(embedded)
        assert "runs on the CPU" in problem and "user-space NPU driver" in problem
    with (
        running("backend", "vision", store, "--port=0", program=program) as backend,
        running("gateway", store, "--port=0", "--vision", backend.address) as gateway,
    ):
        eventually(lambda: problems_of(gateway) == [problem])
    with running("serve", store, "--port=0", "--device=CPU", program=program) as by_choice:
        assert problems_of(by_choice) == []
