"""Draws synthetic smears with their boxes: red rods to find, among blue cells and red specks."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

LABEL = "synthetic-rod"
WIDTH, HEIGHT = 384, 288

BoxCorners = tuple[int, int, int, int]

_BACKGROUND, _CELL, _ROD = (205, 185, 195), (95, 105, 170), (185, 50, 95)
_CELLS, _SPECKS, _MOST_RODS = 14, 6, 6
# Each rod lies in its own square of this side, so that none crosses another.
_PLACE_PIXELS = 64
_BOX_MARGIN_PIXELS = 6


def draw_smears(folder: Path, count: int = 40, seed: int = 0) -> list[Path]:
    """Writes JPEGs with Pascal VOC files beside them, and returns the JPEGs."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    paths = [folder / f"synthetic-{index:03}.jpg" for index in range(count)]
    for path in paths:
        image, boxes = draw_smear(rng)
        image.save(path, quality=92)
        ElementTree(_annotation(boxes)).write(path.with_suffix(".xml"))
    return paths


def draw_smear(rng: np.random.Generator) -> tuple[Image.Image, list[BoxCorners]]:
    """Returns one image, and the left, top, right and bottom of the box around each rod."""

    def near(colour: tuple[int, int, int], spread: float) -> tuple[int, ...]:
        return tuple((colour + rng.normal(0, spread, 3)).astype(int))

    image = Image.new("RGB", (WIDTH, HEIGHT), near(_BACKGROUND, 4))
    pen = ImageDraw.Draw(image)
    for colour, count, least, most in ((_CELL, _CELLS, 6, 22), (_ROD, _SPECKS, 2, 4)):
        for centre in rng.random((count, 2)) * image.size:
            radii = rng.uniform(least, most, 2)
            pen.ellipse([*(centre - radii), *(centre + radii)], near(colour, 10))
    boxes = []
    grid = HEIGHT // _PLACE_PIXELS, WIDTH // _PLACE_PIXELS
    for place in rng.choice(grid[0] * grid[1], rng.integers(1, _MOST_RODS + 1), replace=False):
        centre = (
            np.array(divmod(place, grid[1]))[::-1] + rng.uniform(0.35, 0.65, 2)
        ) * _PLACE_PIXELS
        angle = rng.uniform(0, np.pi)
        half = rng.uniform(11, 16) * np.array([np.cos(angle), np.sin(angle)])
        pen.line([*(centre - half), *(centre + half)], near(_ROD, 10), width=4)
        reach = np.abs(half) + _BOX_MARGIN_PIXELS
        x0, y0, x1, y1 = map(round, [*(centre - reach), *(centre + reach)])
        boxes.append((x0, y0, x1, y1))
    pen.text((4, HEIGHT - 16), "SYNTHETIC", (70, 70, 70))
    blurred = np.asarray(image.filter(ImageFilter.GaussianBlur(1)))
    noisy = np.clip(blurred + rng.normal(0, 2, (HEIGHT, WIDTH, 1)), 0, 255)
    return Image.fromarray(noisy.astype(np.uint8)), boxes


def _annotation(boxes: list[BoxCorners]) -> Element:
    root = Element("annotation")
    SubElement(SubElement(root, "source"), "database").text = "Synthetic, drawn by labwatt"
    for box in boxes:
        rod = SubElement(root, "object")
        SubElement(rod, "name").text = LABEL
        corners = SubElement(rod, "bndbox")
        for name, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True):
            SubElement(corners, name).text = str(value)
    return root
