"""Spoils a folder's fields at their own resolution, and prints what a detector makes of them.

    python -m loadtest.benchmarks.detector_refusals STORE TASK FOLDER

For each fault it gives the share of fields refused, and the default model's count in all the
fields, were none refused, as a share of its count in the originals.
"""

import argparse
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from labwatt.backends.vision.runtime import VisionRuntime
from labwatt.bundle.image import ImageSpec
from labwatt.bundle.model import Tensors
from labwatt.bundle.store import Store
from labwatt.imaging.images import decode_whole, image_files
from labwatt.training.detector.faults import with_noise

Spoiler = Callable[[Image.Image], Image.Image]

CAMERA_NOISE_LEVELS = 2


def box_blur(across_pixels: float, down_pixels: float) -> Spoiler:
    """Returns a function that blurs with a box of this width and height."""
    radii = (across_pixels - 1) / 2, (down_pixels - 1) / 2
    return lambda image: image.filter(ImageFilter.BoxBlur(radii))


def defocus(width_pixels: float) -> Spoiler:
    """Returns a function that blurs and then adds sensor noise, as a lens out of focus would."""
    blur, rng = box_blur(width_pixels, width_pixels), np.random.default_rng(0)
    return lambda image: with_noise(blur(image), CAMERA_NOISE_LEVELS, rng)


def half_blurred(image: Image.Image) -> Image.Image:
    """Blurs the lower half by 25 pixels."""
    blurred = box_blur(25, 25)(image)
    blurred.paste(image.crop((0, 0, image.width, image.height // 2)))
    return blurred


SPOILERS: dict[str, Spoiler] = {
    "saved again": lambda image: image,
    **{f"box blur of {width} pixels": box_blur(width, width) for width in (3, 8, 11, 17)},
    **{f"defocus of {width} pixels": defocus(width) for width in (8, 11, 17)},
    "movement of 25 pixels": box_blur(25, 1),
    "half blurred": half_blurred,
    "half the resolution": lambda image: image.reduce(2),
    "twice the resolution": lambda image: image.resize((2 * image.width, 2 * image.height)),
    "twice the exposure": lambda image: ImageEnhance.Brightness(image).enhance(2),
}


def as_jpeg(image: Image.Image) -> bytes:
    """Returns the image as a camera would save it."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=95)
    return file.getvalue()


def search(runtime: VisionRuntime, content: bytes) -> tuple[bool, int]:
    """Returns whether the image is refused, and what is counted in it without the checks."""
    tensors: Tensors = {"image": np.frombuffer(content, np.uint8)}
    output = runtime.run(tensors)
    is_refused = bool(output.refusals)
    if is_refused:
        output = runtime.run(tensors | {"synthetic": np.ones(1, np.uint8)})
    return is_refused, len(output.tensors.get("scores", ()))


def main() -> None:
    """Prints a line for the original images, and one for each fault."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    store = Store(arguments.store)
    bundle = store.bundle(arguments.task, store.versions(arguments.task)[-1])
    spec = bundle.manifest.spec
    assert isinstance(spec, ImageSpec)
    runtime = VisionRuntime(bundle.model(bundle.manifest.default_model or "full"), spec)
    files = [path.read_bytes() for path in image_files(arguments.folder)]
    refused, original_count = np.mean([search(runtime, file) for file in files], axis=0)
    print(f"{'original':24} refused {refused:6.1%}")
    for name, spoil in SPOILERS.items():
        results = [search(runtime, as_jpeg(spoil(decode_whole(file)))) for file in files]
        refused, count = np.mean(results, axis=0)
        print(f"{name:24} refused {refused:6.1%}  count {count / original_count:6.1%}", flush=True)


if __name__ == "__main__":
    main()
