import numpy as np
import pytest

from labwatt.backends.vision.picking import MAX_OVERLAP, suppress
from labwatt.imaging.boxes import Boxes


@pytest.mark.parametrize("count", [0, 1, 64, 65, 600])
@pytest.mark.parametrize("field", [(60, 60), (800, 600), (20, 9000)])
def test_it_keeps_each_box_that_no_better_kept_box_overlaps(count, field):
    random = np.random.default_rng(count)
    centres = random.random((count, 2)) * field
    half_sizes = 16 * np.exp(random.normal(0, 0.7, (count, 1)))
    corners = np.float32(np.hstack([centres - half_sizes, centres + half_sizes]))
    boxes = Boxes(corners, np.arange(count), np.linspace(1, 0, count, dtype=np.float32))
    overlaps, expected = boxes.overlaps(boxes), []
    for position in range(count):
        if (overlaps[position, expected] <= MAX_OVERLAP).all():
            expected.append(position)
    assert suppress(boxes).classes.tolist() == expected
