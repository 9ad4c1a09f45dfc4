from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageFilter

from labwatt.backends.vision import devices, picking
from labwatt.backends.vision.devices import CompiledGraph
from labwatt.backends.vision.runtime import VisionRuntime
from labwatt.backends.vision.scanner import Scan, Scanner
from labwatt.bundle.image import ImageSpec
from labwatt.core.errors import BundleError, InputError
from labwatt.evaluation.detection import MatchRule, match
from labwatt.imaging.appearance import appearance_of
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.suitability import gross_problem_of, problem_of
from labwatt.lab.refusal import RefusalCode
from labwatt.training.detector.stain import learn_stain
from tests.support.detector import (
    boxes,
    encoded,
    negative_smear,
    new_smear,
    through_eyepiece,
    trained_detector,
)

FIELD, TRUTH = new_smear()
BACKGROUND = np.float32([205, 185, 195])


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return trained_detector(tmp_path_factory)


@pytest.fixture(scope="module")
def runtime(detector):
    return VisionRuntime(detector.bundle.model("full"), detector.spec)


def run(runtime, image, **options):
    tensors = {name: np.array([value]) for name, value in options.items()}
    return runtime.run({"image": np.frombuffer(encoded(image), np.uint8), **tensors})


def found(runtime, image, **options):
    tensors = run(runtime, image, **options).tensors
    return Boxes(tensors["corners"], tensors["classes"], tensors["scores"])


def assert_one_each(detections, truth, rule=MatchRule.IOU_50):
    assert sorted(match(detections, truth, rule)) == list(range(len(truth)))


@pytest.mark.parametrize(("model", "step"), [("full", 4), ("coarse", 8)])
def test_one_pass_equals_the_sliding_window(detector, model, step):
    spec, image = detector.spec, FIELD.crop((100, 100, 191, 177))
    scan = Scanner(detector.bundle.model(model).graph, spec, step, "CPU").scan(image, BACKGROUND)
    side, half = spec.window_pixels, spec.window_pixels // 2
    classifier = CompiledGraph(detector.bundle.model("coarse").graph, side, side, "CPU")
    centred = (np.asarray(image) - BACKGROUND) * 4 / BACKGROUND.mean()
    padded = np.pad(centred, ((half, half), (half, half), (0, 0)))
    assert scan.outputs.shape[1:] == (77 // step + 1, 91 // step + 1)
    for row, column in product(*map(range, scan.outputs.shape[1:])):
        window = padded[row * step :, column * step :][:side, :side]
        alone = classifier.run(window)[0].ravel()
        assert np.abs(scan.outputs[:, row, column] - alone).max() < 1e-3


@pytest.mark.parametrize("tile", [(50, 37), (383, 287), (500, 100)])
def test_the_tiles_shape_changes_nothing(detector, tile):
    graph, spec = detector.bundle.model("full").graph, detector.spec
    other = spec.model_copy(update={"width_pixels": tile[0], "height_pixels": tile[1]})
    whole, tiled = (Scanner(graph, s, 4, "CPU").scan(FIELD, BACKGROUND) for s in (spec, other))
    np.testing.assert_allclose(tiled.outputs, whole.outputs, atol=1e-3)


def test_an_object_on_the_corner_of_four_tiles_is_found_once(runtime):
    shift = np.round(FIELD.size - TRUTH.centres[0]).astype(int)
    canvas = Image.new("RGB", (800, 600), tuple(np.median(FIELD, axis=(0, 1)).astype(int)))
    canvas.paste(FIELD, tuple(shift))
    assert_one_each(found(runtime, canvas), boxes(TRUTH.corners + np.tile(shift, 2)))


@pytest.mark.parametrize("name", ["full", "shared", "int8", "coarse"])
def test_each_model_boxes_the_objects_of_a_new_field(detector, name):
    runtime = VisionRuntime(detector.bundle.model(name), detector.spec)
    assert_one_each(found(runtime, FIELD), TRUTH, MatchRule.CENTRE)


def test_scale_adapts_another_magnification_and_boxes_keep_its_pixels(runtime):
    larger = FIELD.resize((960, 720))
    assert_one_each(found(runtime, larger, scale=2.5), TRUTH.scaled(2.5, 2.5))


@pytest.mark.parametrize("times", [0.5, 2])
def test_another_resolution_is_refused_with_the_scale_that_fits(runtime, times):
    image = FIELD.resize((round(FIELD.width * times), round(FIELD.height * times)))
    assert f"set the scale to {times}," in run(runtime, image).refusals[0].message
    assert_one_each(
        found(runtime, image, scale=times), TRUTH.scaled(times, times), MatchRule.CENTRE
    )


def test_a_crop_is_searched_at_the_training_scale(runtime):
    assert not run(runtime, FIELD.crop((0, 0, 256, 192))).refusals


def test_a_threshold_only_cuts_the_ranking(runtime):
    every = found(runtime, FIELD, threshold=0.001)
    cut = float(every.scores[1])
    assert list(every.scores) == sorted(every.scores, reverse=True)
    assert found(runtime, FIELD, threshold=cut).corners.tolist() == every.corners[:2].tolist()


def test_too_many_candidates_are_refused_and_not_cut_off(runtime, monkeypatch):
    monkeypatch.setattr(picking, "MAX_BOXES", 3)
    assert run(runtime, FIELD, threshold=0).refusals[0].code == RefusalCode.TOO_LARGE


def test_overlapping_boxes_of_two_classes_leave_the_better():
    outputs = np.zeros((6, 20, 20), np.float32)
    outputs[:2] = -9
    outputs[0, 5, 5], outputs[1, 5, 6], outputs[0, 15, 15] = 1, 2, 0
    kept = picking.suppress(picking.peaks(Scan(outputs, 8), 0.5))
    assert kept.classes.tolist() == [1, 0]
    assert kept.corners.tolist() == [[32, 24, 64, 56], [104, 104, 136, 136]]


def noisy(image, levels=6):
    noise = np.random.default_rng(0).normal(0, levels, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def covered(colour):
    image = FIELD.copy()
    image.paste(colour, (0, 100, FIELD.width, 190))
    return image


def lit_glass():
    vignette = np.linspace(1, 0.8, FIELD.width)[:, None]
    noise = np.random.default_rng(0).normal(0, 4, (FIELD.height, FIELD.width, 3))
    return Image.fromarray((BACKGROUND * vignette + noise).astype(np.uint8))


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (Image.new("RGB", FIELD.size), "black"),
        (FIELD.point(lambda level: level // 16), "black"),
        (Image.new("RGB", FIELD.size, "white"), "blank"),
        (lit_glass(), "blank"),
        (FIELD.filter(ImageFilter.GaussianBlur(5)), "blurred"),
        (noisy(FIELD.filter(ImageFilter.GaussianBlur(5))), "blurred"),
        (FIELD.convert("L"), "no colour"),
        (ImageChops.multiply(FIELD, Image.new("RGB", FIELD.size, "#c8ffc8")), "training stain"),
        (through_eyepiece(FIELD), "eyepiece"),
        (through_eyepiece(lit_glass()), "eyepiece"),
        (covered("black"), "dark border"),
        (covered("white"), "glare"),
        (noisy(covered((250, 250, 243)), 2), "glare"),
        (FIELD.crop((0, 0, 9, 200)), "too small"),
    ],
)
def test_an_unsuitable_field_is_refused_and_not_called_empty(runtime, image, words):
    output = run(runtime, image)
    assert not output.tensors
    assert output.refusals[0].code == RefusalCode.UNSUITABLE_IMAGE
    assert words in output.refusals[0].message


def half_blurred(image, radius):
    blurred = image.filter(ImageFilter.BoxBlur(radius))
    blurred.paste(image.crop((0, 0, image.width, image.height // 2)))
    return blurred


def resized(image, times):
    return image.resize((round(image.width * times), round(image.height * times)))


SPOILERS = {
    "box blur": lambda image, step: image.filter(ImageFilter.BoxBlur(step)),
    "defocus": lambda image, step: noisy(image.filter(ImageFilter.GaussianBlur(0.6 * step)), 2),
    "shake": lambda image, step: image.filter(ImageFilter.BoxBlur((0, 2 * step))),
    "half blurred": lambda image, step: half_blurred(image, 2 * step),
    "lower magnification": lambda image, step: resized(image, 0.85**step),
    "noise": lambda image, step: noisy(image, 10 * step),
    "overexposure": lambda image, step: image.point(lambda level: int(level * 1.2**step)),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_no_fault_costs_a_quarter_of_the_objects_unrefused(runtime, spoil):
    smears = [new_smear(seed) for seed in range(200, 206)]
    objects = sum(len(truth) for _, truth in smears)
    for step in (1, 2, 3, 4, 6):
        missed = 0
        for image, truth in smears:
            output = run(runtime, spoil(image, step))
            if not output.refusals:
                missed += max(len(truth) - len(output.tensors["scores"]), 0)
        assert missed < objects / 4, step


def test_ordinary_fields_are_answered_with_or_without_objects(runtime):
    for seed in range(200, 215):
        assert not run(runtime, new_smear(seed)[0]).refusals
        assert not run(runtime, negative_smear(seed)).refusals
    assert len(found(runtime, negative_smear(200))) == 0


def test_a_blur_that_costs_nothing_is_answered(runtime):
    assert_one_each(found(runtime, FIELD.filter(ImageFilter.BoxBlur(0.5))), TRUTH)


def first_version(detector, images):
    """The spec that format version 1 would hold for these training fields."""
    stain = learn_stain([appearance_of(image) for image in images])
    added = {"most_rim_share", "most_void_share", "least_contrast", "least_fine_detail"}
    spec = detector.spec.model_dump(exclude={"fault_limits", "usual_field", "trained_on"})
    return ImageSpec.model_validate(spec | {"stain": stain.model_dump(exclude=added)})


def box_blurred(image, radius):
    return image.filter(ImageFilter.BoxBlur(radius))


def test_a_first_version_bundle_refuses_blur_unless_it_was_trained_on_it(detector):
    sharp = first_version(detector, [new_smear(seed)[0] for seed in range(12)])

    def problem(image, least_focus):
        stain = sharp.stain.model_copy(update={"least_focus": least_focus, "least_sharpness": 0})
        return problem_of(appearance_of(image), sharp.model_copy(update={"stain": stain}))

    # Phone photographs vary so much in focus that their stored limit is as loose as this.
    loose = 0.16
    assert problem(box_blurred(FIELD, 4), loose) == "blurred"
    assert problem(noisy(box_blurred(FIELD, 4), 2), loose) == "blurred"
    assert problem(box_blurred(FIELD, 1), loose) is None
    assert problem(negative_smear(50), loose) is None
    assert problem(box_blurred(FIELD, 4), 0.1) is None


def test_training_on_soft_fields_admits_them(detector):
    stain = learn_stain([appearance_of(box_blurred(new_smear(seed)[0], 4)) for seed in range(12)])
    spec = detector.spec.model_copy(update={"stain": stain, "fault_limits": ()})
    assert problem_of(appearance_of(box_blurred(FIELD, 4)), spec) is None


def test_a_first_version_bundle_refuses_an_eyepiece_unless_it_was_trained_on_them(detector):
    def faint(image):
        return Image.blend(lit_glass(), image, 0.3)

    fields = [faint(new_smear(seed)[0]) for seed in range(12)]
    zoomed = first_version(detector, fields)
    circular = first_version(detector, map(through_eyepiece, fields))
    circle = appearance_of(through_eyepiece(faint(FIELD)))
    assert problem_of(circle, zoomed) == "partly dark"
    assert problem_of(circle, circular) is None
    assert (len(zoomed.missing_checks()), detector.spec.missing_checks()) == (4, [])


def test_an_empty_eyepiece_is_refused_by_a_detector_of_eyepiece_circles():
    fields = [appearance_of(through_eyepiece(new_smear(seed)[0])) for seed in range(12)]
    stain = learn_stain(fields).model_copy(update={"least_colourfulness": 0, "tolerance": 9})
    assert gross_problem_of(appearance_of(through_eyepiece(negative_smear(50))), stain) is None
    assert gross_problem_of(appearance_of(through_eyepiece(lit_glass())), stain) == "faded"


@pytest.mark.parametrize("exposure", [0.7, 1.2])
def test_another_exposure_finds_the_same(runtime, exposure):
    assert_one_each(found(runtime, FIELD.point(lambda level: int(level * exposure))), TRUTH)


def test_a_model_that_fails_its_check_image_is_not_served(detector):
    model = detector.bundle.model("full")
    wrong = replace(model, check_outputs={"outputs": model.check_outputs["outputs"] + 0.5})
    with pytest.raises(BundleError, match="check image"):
        VisionRuntime(wrong, detector.spec)


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ("GPU.7", "no OpenVINO device"),
        ("AUTO:GPU.7,CPU", "no OpenVINO device"),
        ("myriad", "Neural Compute Stick"),
    ],
)
def test_an_absent_device_is_an_error(detector, device, words):
    with pytest.raises(InputError, match=words):
        VisionRuntime(detector.bundle.model("full"), detector.spec, device)


def test_auto_names_the_device_that_ran(detector):
    runtime = VisionRuntime(detector.bundle.model("full"), detector.spec, "AUTO:CPU")
    assert run(runtime, FIELD).device == "CPU"


class SimulatedNpu:
    """OpenVINO's core, with an NPU that computes on the CPU and may be off by `error`."""

    available_devices = ("CPU", "NPU")

    def __init__(self, core, error):
        self._core, self._error = core, error
        self.read_model = core.read_model

    def compile_model(self, model, device):
        assert not model.is_dynamic()
        if device == "CPU":
            return self._core.compile_model(model, device)
        if self._error is None:
            raise RuntimeError("the driver is missing")
        self._request = self._core.compile_model(model, "CPU").create_infer_request()
        return self

    def create_infer_request(self):
        return self

    def get_property(self, _name):
        return "NPU"

    def infer(self, tile, **options):
        return [
            self._request.infer(tile, **options)[0].astype(np.float16) + np.float32(self._error)
        ]


@pytest.mark.parametrize(
    ("error", "device"), [(0, "NPU"), (1, "CPU"), (np.nan, "CPU"), (None, "CPU")]
)
def test_an_npu_is_the_default_only_if_it_passes_the_check(detector, monkeypatch, error, device):
    npu = SimulatedNpu(devices._core(), error)
    monkeypatch.setattr(devices, "_core", lambda: npu)
    runtime = VisionRuntime(detector.bundle.model("full"), detector.spec)
    output = run(runtime, FIELD)
    assert output.device == device
    assert ("on NPU" in runtime.device_problem) == (device == "CPU")
    assert (output.device_seconds > 0) == (device == "NPU")
    assert len(output.tensors["scores"]) == len(TRUTH)


def test_a_named_npu_that_fails_the_check_is_an_error(detector, monkeypatch):
    npu = SimulatedNpu(devices._core(), 1)
    monkeypatch.setattr(devices, "_core", lambda: npu)
    with pytest.raises(BundleError, match="on NPU"):
        VisionRuntime(detector.bundle.model("full"), detector.spec, "NPU")
