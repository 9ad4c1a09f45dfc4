"""The shape of the detector's network, apart from any framework."""

from dataclasses import dataclass
from math import prod

from labwatt.core.arrays import Floats32

OBJECT_PIXELS = 32  # Images are shrunk until a typical object is about this wide.


@dataclass(frozen=True)
class LayerShape:
    """A convolution, 2 x 2 max pooling if it `pools`, batch normalisation, and ReLU.

    The last layer, the head, has no ReLU.
    """

    kernel: int
    channels: int | None  # The head has None, and gets as many as the task needs.
    stride: int = 1
    pools: bool = False

    @property
    def is_head(self) -> bool:
        return self.channels is None

    @property
    def shrink(self) -> int:
        """How many times smaller the layer's output is than its input, along each side."""
        return self.stride * (2 if self.pools else 1)


LAYERS = (
    LayerShape(4, 16, stride=2),
    LayerShape(4, 24, stride=2),
    LayerShape(3, 32, pools=True),
    LayerShape(3, 32),
    LayerShape(3, 32),
    LayerShape(3, 32),
    LayerShape(1, 48),
    LayerShape(1, None),
)


def _window_pixels() -> int:
    side = 1
    for layer in reversed(LAYERS):
        positions = side * (2 if layer.pools else 1)
        side = (positions - 1) * layer.stride + layer.kernel
    return side


WINDOW_PIXELS = _window_pixels()
STEP_PIXELS = prod(layer.shrink for layer in LAYERS)
# Pooling without a stride, and dilating what follows, gives four times as many windows.
FINE_STEP_PIXELS = STEP_PIXELS // 2


def multiplications_per_pixel(step_pixels: int, outputs: int) -> float:
    """Returns the work of one pass over a field, with windows this far apart."""
    total, inputs, spacing = 0.0, 3, 1
    for layer in LAYERS:
        channels = layer.channels or outputs
        spacing = min(spacing * layer.stride, step_pixels)
        total += layer.kernel**2 * inputs * channels / spacing**2
        inputs, spacing = channels, spacing * (2 if layer.pools else 1)
    return total


@dataclass(frozen=True)
class Convolution:
    """A trained layer, which convolves with `weights`, multiplies by `factor` and adds `bias`."""

    layer: LayerShape
    weights: Floats32  # Their shape is outputs x inputs x rows x columns.
    factor: Floats32
    bias: Floats32
    input_peak: float  # This is the largest input, of either sign, in a typical batch of crops.
