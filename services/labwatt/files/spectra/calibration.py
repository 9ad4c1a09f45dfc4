"""Turns a Bruker instrument's times of flight into masses."""

import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.spectra.spectrum import unreadable

FlexParameters = Mapping[str, str]

CALIBRATION_NAMES = (
    *("DELAY", "DW", "ML1", "ML2", "ML3", "NTBCal", "CalStar"),
    *("HPClUse", "HPClOrd", "HPCStr", "HPClBLo", "HPClBHi"),
)

_EXPORT = "export it as mzML, which holds the masses themselves"
# The names of the blocks in `NTBCal`. Any other, such as the cubic `CTOF2CalibrationConstants`,
# changes the formula.
_BLOCK_NAME = re.compile(r"\bV\d+\.\d+([A-Za-z]\w*)")
_KNOWN_BLOCKS = {"CCalibrator", "CHPCData", "VectorDouble", "CTOFCalibrationConstants"}
_CALIBRANT_TIME, _CALIBRANT_MASS = re.compile("<rv>([^<]*)<"), re.compile("<ma>([^<]*)<")
# The formula gives the listed masses to 0.0005 Da.
_CALIBRANT_TOLERANCE_DA = 0.05
_MOST_HPC_COEFFICIENTS = 32


def mass_axis(parameters: FlexParameters, point_count: int) -> Floats:
    """Returns the mass of each point, once the formula has given the calibrants their masses.

    Raises `Refusal` if it has not, and `KeyError` or `ValueError` for a damaged parameter.
    """
    named = [(name, parameters[name]) for name in CALIBRATION_NAMES if name in parameters]
    return _shared_mass_axis(tuple(named), point_count)


@lru_cache(maxsize=4)
def _shared_mass_axis(calibration: tuple[tuple[str, str], ...], point_count: int) -> Floats:
    """Computes an axis once for all the spectra that have one calibration, as a plate's do."""
    parameters = dict(calibration)
    unknown = set(_BLOCK_NAME.findall(parameters.get("NTBCal", ""))) - _KNOWN_BLOCKS
    if unknown:
        raise unreadable(f"has a calibration that labwatt lacks ({min(unknown)[:40]})", _EXPORT)
    times_ns = float(parameters["DELAY"]) + float(parameters["DW"]) * np.arange(point_count)
    masses = _quadratic_masses(times_ns, parameters)
    if parameters.get("HPClUse") == "yes" and int(parameters["HPClOrd"]) > 0:
        masses = _with_high_precision(masses, parameters)
    if not (masses[1:] > masses[:-1]).all():
        raise unreadable("has a calibration by which mass does not rise with time", _EXPORT)
    _check_calibrants(parameters)
    masses.flags.writeable = False
    return masses


def _quadratic_masses(times_ns: Floats, parameters: FlexParameters) -> Floats:
    """Solves time = ML2 + √(10¹² / ML1) × √mass + ML3 × mass, in a form that allows ML3 = 0."""
    slope = np.sqrt(1e12 / np.float64(parameters["ML1"]))
    flights = times_ns - float(parameters["ML2"])
    roots = 2 * flights / (slope + np.sqrt(slope**2 + 4 * float(parameters["ML3"]) * flights))
    return np.asarray(roots**2)


def _with_high_precision(masses: Floats, parameters: FlexParameters) -> Floats:
    """Subtracts the polynomial of Bruker's high-precision calibration (HPC), where it holds."""
    count, *rest = parameters["HPCStr"].partition("V1.0VectorDouble")[2].split()
    if not 0 < int(count) <= min(len(rest), _MOST_HPC_COEFFICIENTS):
        raise ValueError("HPCStr")
    coefficients = [float(text) for text in rest[: int(count)]]
    inside = (masses >= float(parameters["HPClBLo"])) & (masses <= float(parameters["HPClBHi"]))
    masses[inside] -= np.polynomial.polynomial.polyval(masses[inside], coefficients)
    return masses


def _check_calibrants(parameters: FlexParameters) -> None:
    record = parameters.get("CalStar", "")
    calibrants = [_CALIBRANT_TIME.findall(record), _CALIBRANT_MASS.findall(record)]
    times_ns, listed = np.array(calibrants, np.float64)
    error_da = np.abs(_quadratic_masses(times_ns, parameters) - listed).max(initial=0)
    if not error_da <= _CALIBRANT_TOLERANCE_DA:
        raise unreadable(
            f"has a calibration that misses its calibrants by {error_da:.2f} Da", _EXPORT
        )
