"""The quality check of a field. "Nothing found" means something only in one like training's."""

from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Floats32
from labwatt.imaging.appearance import Appearance
from labwatt.imaging.limits import FaultLimit, QualityLimits, Stain
from labwatt.lab.refusal import Refusal, RefusalCode

# An eyepiece's circle leaves this much of an image dark. Dark-field images are darker still.
_LEAST_RIM_SHARE, _MOST_RIM_SHARE = 0.15, 0.75
# `least_structure` is half of what the plainest training fields had, so this is 1.5 times theirs.
_RIM_STRUCTURE_MARGIN = 3
# The softest fiftieth of real smears in focus have 1.7 times this much `Texture.fine_detail`.
LEAST_FINE_DETAIL = 0.0025
# A lower `least_focus` shows that a detector was trained on softer fields than those.
_USUAL_LEAST_FOCUS = 0.15

_MESSAGE_BY_PROBLEM = {
    "dark": "is black or far too dark: check the lamp, the exposure and the bit depth",
    "partly dark": (
        "has far more dark border than the training fields, as when the eyepiece's whole circle "
        "shows: zoom and centre the camera as for training"
    ),
    "blank": "is blank: move to a stained part of the smear, and focus",
    "blanked out": "is largely plain black, grey or white: remove any glare and retake it",
    "colourless": "has no colour, and the detector was trained on a stain: send it in colour",
    "off colour": "has colours far from the training stain: check the task and the white balance",
    "blurred": "is too blurred for its objects to be found: focus, or check the scale",
    "partly blurred": "is partly blurred: lay the slide flat, clean the lens, and focus",
    "shaken": "is blurred in one direction: hold the camera and the stage still",
    "magnified less": "looks less magnified than the training fields: check the lens or the scale",
    "magnified more": "looks more magnified than the training fields, or blurred: check the scale",
    "noisy": "is too noisy for its objects to be found: use more light and less gain",
    "faded": "has too little contrast for its objects to be found: check the stain and the light",
    "overexposed": "is overexposed: dim the lamp or shorten the exposure",
    "overcompressed": "has lost its detail to compression: save it at a higher quality",
}


def check_suitable(field: Appearance, limits: QualityLimits) -> None:
    """Raises `Refusal` for a field in which the detector's figures would not hold."""
    if problem := problem_of(field, limits):
        message = f"The field {_MESSAGE_BY_PROBLEM[problem]}."
        raise Refusal(RefusalCode.UNSUITABLE_IMAGE, "", message)


def problem_of(field: Appearance, limits: QualityLimits) -> str | None:
    """Returns why the field would be refused, in a word or two, or None if it would be searched."""
    if problem := gross_problem_of(field, limits.stain):
        return problem
    if fault := fault_of(field.profile, limits.fault_limits or ()):
        return fault
    return "blurred" if _lacks_fine_detail(field, limits.stain) else None


def gross_problem_of(field: Appearance, stain: Stain) -> str | None:
    """Does as `problem_of`, using only the limits that are known before a network is trained."""
    is_shown_by_problem = {
        "dark": field.brightness < stain.least_brightness,
        "partly dark": _has_unfamiliar_rim(field, stain),
        "blank": field.structure < stain.least_structure,
        "blurred": field.sharpness < stain.least_sharpness or field.focus < stain.least_focus,
        "colourless": field.colourfulness < stain.least_colourfulness,
        "blanked out": field.void_share > (stain.most_void_share or 1),
        "off colour": _distance_from_palette(field, stain) > stain.tolerance,
        "faded": field.texture.contrast < (stain.least_contrast or 0),
    }
    return next((problem for problem, is_shown in is_shown_by_problem.items() if is_shown), None)


def _has_unfamiliar_rim(field: Appearance, stain: Stain) -> bool:
    if stain.most_rim_share is not None:
        return field.rim_share > stain.most_rim_share
    # The bundle does not say whether training's fields had a rim. They cannot have had this one
    # if it has more structure by itself than they had with all their cells.
    return (
        _LEAST_RIM_SHARE < field.rim_share < _MOST_RIM_SHARE
        and field.rim_structure > _RIM_STRUCTURE_MARGIN * stain.least_structure
    )


def _lacks_fine_detail(field: Appearance, stain: Stain) -> bool:
    least = stain.least_fine_detail
    if least is None:
        least = LEAST_FINE_DETAIL if stain.least_focus >= _USUAL_LEAST_FOCUS else 0
    return field.texture.fine_detail < least


def _distance_from_palette(field: Appearance, stain: Stain) -> float:
    return float(np.linalg.norm(np.array(stain.palette) - field.hues, axis=1).min())


def fault_of(profile: Floats32, limits: Sequence[FaultLimit]) -> str | None:
    """Returns the fault whose limit an `Appearance.profile` is farthest past, or None."""
    if not limits:
        return None
    weights = np.array([limit.weights for limit in limits])
    margins = weights @ profile - [limit.least for limit in limits]
    return limits[margins.argmin()].fault if margins.min() < 0 else None
