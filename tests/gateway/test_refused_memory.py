"""A refusal holds none of the frames that read its specimen, so their memory is freed at once."""

import gc
import io
import tarfile
from pathlib import Path

from PIL import Image

from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.local import LocalClient
from labwatt.lab.refusal import Refusal
from labwatt_client import pb

MODELS = Path(__file__).parents[1] / "released" / "models.tar.xz"


def refusals_with_frames():
    return [each for each in gc.get_objects() if type(each) is Refusal and each.__traceback__]


def test_a_refused_history_or_image_leaves_no_frames_for_the_garbage_collector(tmp_path):
    with tarfile.open(MODELS) as archive:
        archive.extractall(tmp_path, filter="data")
    history = pb.PredictRequest(task="ward", specimens=[{"history": [{"field": "unknown"}]}])
    dark = io.BytesIO()
    Image.new("RGB", (640, 480)).save(dark, "PNG")
    with LocalClient(tmp_path / "models", AuditSettings(audit=False)) as client:
        gc.collect()
        gc.disable()
        try:
            before = len(refusals_with_frames())
            assert client.predict(history).results[0].HasField("refusal")
            image = pb.DetectRequest(task="rods", image=dark.getvalue())
            assert client.detect(image).HasField("refusal")
            assert len(refusals_with_frames()) == before
        finally:
            gc.enable()
