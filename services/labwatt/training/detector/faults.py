"""Simulates what goes wrong in photographing a field, at any severity."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from labwatt.imaging.limits import FaultName

Rng = np.random.Generator


@dataclass(frozen=True)
class SimulatedFault:
    """A way to spoil a field that has been shrunk to the network's scale.

    `spoil` takes a field and a severity, which lies between `mildest` and `worst`.
    """

    name: FaultName
    spoil: Callable[[Image.Image, float, Rng], Image.Image]
    mildest: float
    worst: float
    # Whether simulating the fault also smooths the camera's noise, as the real fault would not.
    smooths: bool = False
    # Objects are enlarged by the severity raised to this power.
    zoom_power: int = 0


def with_noise(field: Image.Image, levels: float, rng: Rng) -> Image.Image:
    """Adds Gaussian noise with a standard deviation of this many grey levels."""
    noise = levels * rng.standard_normal((field.height, field.width, 1), np.float32)
    return Image.fromarray((np.asarray(field) + noise).round().clip(0, 255).astype(np.uint8))


def _defocused(field: Image.Image, radius_pixels: float, rng: Rng) -> Image.Image:
    return field.filter(ImageFilter.BoxBlur(radius_pixels))


def _softened(field: Image.Image, sigma_pixels: float, rng: Rng) -> Image.Image:
    return field.filter(ImageFilter.GaussianBlur(sigma_pixels))


def _half_defocused(field: Image.Image, radius_pixels: float, rng: Rng) -> Image.Image:
    left = int(rng.choice([0, field.width // 2]))
    half = field.crop((left, 0, left + field.width // 2, field.height))
    spoiled = field.copy()
    spoiled.paste(_defocused(half, radius_pixels, rng), (left, 0))
    return spoiled


def _shaken(field: Image.Image, reach_pixels: float, rng: Rng) -> Image.Image:
    """Returns the mean of copies that are shifted along a line in a random direction."""
    angle, margin = rng.uniform(0, np.pi), int(np.ceil(reach_pixels))
    padded = np.pad(np.asarray(field), ((margin, margin), (margin, margin), (0, 0)), mode="edge")
    shifts = np.linspace(-reach_pixels, reach_pixels, 2 * margin + 1)
    total = np.zeros((field.height, field.width, 3), np.uint16)
    for shift in shifts:
        left, top = margin + round(shift * np.cos(angle)), margin + round(shift * np.sin(angle))
        total += padded[top : top + field.height, left : left + field.width]
    return Image.fromarray((total // len(shifts)).astype(np.uint8))


def _zoomed_out(field: Image.Image, times: float, rng: Rng) -> Image.Image:
    return field.resize((max(round(field.width / times), 8), max(round(field.height / times), 8)))


def _zoomed_in(field: Image.Image, times: float, rng: Rng) -> Image.Image:
    return field.resize(field.size, box=(0, 0, field.width / times, field.height / times))


def _faded(field: Image.Image, times: float, rng: Rng) -> Image.Image:
    plain = field.resize((1, 1), Image.Resampling.BOX).resize(field.size, Image.Resampling.NEAREST)
    return Image.blend(plain, field, 1 / times)


def _overexposed(field: Image.Image, times: float, rng: Rng) -> Image.Image:
    return ImageEnhance.Brightness(field).enhance(times)


def _overcompressed(field: Image.Image, times: float, rng: Rng) -> Image.Image:
    file = io.BytesIO()
    field.save(file, "JPEG", quality=max(round(100 / times), 1))
    return Image.open(file).convert("RGB")


BLUR = SimulatedFault("blurred", _defocused, 1, 16, smooths=True)
OVEREXPOSURE = SimulatedFault("overexposed", _overexposed, 1.1, 4)
FAULTS = (
    BLUR,
    SimulatedFault("blurred", _softened, 0.75, 12, smooths=True),
    SimulatedFault("partly blurred", _half_defocused, 1, 16, smooths=True),
    SimulatedFault("shaken", _shaken, 2, 24, smooths=True),
    SimulatedFault("magnified less", _zoomed_out, 1.3, 4, zoom_power=-1),
    SimulatedFault("magnified more", _zoomed_in, 1.3, 3, smooths=True, zoom_power=1),
    SimulatedFault("noisy", with_noise, 4, 64),
    SimulatedFault("faded", _faded, 1.3, 8),
    OVEREXPOSURE,
    SimulatedFault("overcompressed", _overcompressed, 3, 50),
)
