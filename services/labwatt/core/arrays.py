"""The project's names for NumPy array types. Other modules import these and define none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Masks, and yes-or-no outcomes.
Flags = NDArray[np.bool_]
# Double precision, in which measurements, probabilities and figures are computed.
Floats = NDArray[np.float64]
# Single precision, in which models take their inputs and hold their weights.
Floats32 = NDArray[np.float32]
# A model's input: a row for each specimen, a column for each feature, and NaN for a gap.
Matrix = NDArray[np.float32]
# Positions in another array.
Indices = NDArray[np.intp]
# Class labels, group numbers and counts, whose width never matters to the code that reads them.
Integers = NDArray[np.integer[Any]]
