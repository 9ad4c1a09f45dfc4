"""Tries a booster's file in a process of its own, before the import's process opens it.

XGBoost and LightGBM trust the numbers in a file. One wrong index makes them crash or never return,
which no `except` can catch. This file is also the program that the other process runs.
"""

import subprocess
import sys
from typing import Literal

# A sound file of some hundred megabytes takes a small part of this.
_MOST_SECONDS = 120


def survives_trial(library: Literal["xgboost", "lightgbm"], content: bytes) -> bool:
    """Says whether the library can load the model, walk all its trees and score a row."""
    command = [sys.executable, "-P", __file__, library]
    try:
        done = subprocess.run(
            command, input=content, capture_output=True, timeout=_MOST_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def _try_xgboost(content: bytes) -> None:
    import numpy as np
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    # A dump recurses, so a tree that leads back to its root ends the process at once.
    booster.get_dump()
    booster.get_score()
    booster.predict(xgboost.DMatrix(np.ones((1, booster.num_features()))), validate_features=False)


def _try_lightgbm(content: bytes) -> None:
    import lightgbm
    import numpy as np

    booster = lightgbm.Booster(model_str=content.decode())
    booster.dump_model()
    booster.predict(np.ones((1, booster.num_feature())))


if __name__ == "__main__":
    # Both libraries do without these, which would take most of the trial's time to import.
    sys.modules.update(sklearn=None, pandas=None)  # type: ignore[call-overload]
    {"xgboost": _try_xgboost, "lightgbm": _try_lightgbm}[sys.argv[1]](sys.stdin.buffer.read())
