"""The joules that a power budget lets a server spend."""

import subprocess
import sys
from os import getpid

import pytest

from labwatt.energy.allowance import Allowance
from labwatt.energy.process_tree import ProcessTree


def test_a_lull_saves_only_a_twentieth_of_a_window():
    allowance = Allowance(watts=5, window_seconds=60, now=0)
    allowance.settle(0, now=3600, was_by_choice=False)
    assert allowance.joules_at(3600) == pytest.approx(15)


@pytest.mark.parametrize(("was_by_choice", "seconds"), [(True, 1997), (False, 60)])
def test_only_work_that_could_wait_is_repaid_beyond_a_window(was_by_choice, seconds):
    allowance = Allowance(watts=5, window_seconds=60, now=0)
    allowance.settle(10_000, now=0, was_by_choice=was_by_choice)
    allowance.settle(0, now=1, was_by_choice=False)
    assert allowance.joules_at(seconds) == pytest.approx(0)


def test_a_child_that_has_come_and_gone_is_counted():
    tree = ProcessTree(getpid())
    before = tree.cpu_seconds()
    burn = "import time\nwhile time.process_time() < 0.3: pass"
    subprocess.run([sys.executable, "-c", burn], check=True)
    assert tree.cpu_seconds() - before >= 0.27
