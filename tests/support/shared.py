"""Makes what is slow to make once for a whole run, however many workers pytest-xdist starts."""

import os
import shutil

from labwatt.bundle.files import locked


def run_folder(tmp_path_factory):
    """A temporary folder that all the workers of this run share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if os.getenv("PYTEST_XDIST_WORKER") else own


def made_once(tmp_path_factory, name, fill):
    """A folder that `fill(folder)` has filled, in this worker or another. Tests only read it."""
    folder = run_folder(tmp_path_factory) / name
    finished = folder.with_suffix(".finished")
    with locked(folder.with_suffix(".lock")):
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            finished.touch()
    return folder
