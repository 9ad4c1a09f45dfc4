"""The files that release 0.1.0 stored. See the README beside them."""

import shutil
import tarfile
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "released"


def released_store(folder):
    """Unpacks the store, with its tasks `uti`, `ward` and `rods`, and returns its path."""
    with tarfile.open(RELEASED / "models.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "models"


def released_audit_folder(folder):
    """Copies the audit log and its key, and returns the path of the copy."""
    return shutil.copytree(RELEASED / "audit", folder / "audit")
