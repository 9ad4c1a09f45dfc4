"""Opens a model's file, or takes a fitted model from the user's own Python. No pickle is read."""

import codecs
import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

import onnx
import xgboost
from sklearn.base import BaseEstimator

from labwatt.core.errors import InputError
from labwatt.core.paths import expand_home
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.readers.lightgbm_model import LightGBMModel, is_lightgbm
from labwatt.training.imported.readers.onnx_checks import damaged_error
from labwatt.training.imported.readers.onnx_model import OnnxModel
from labwatt.training.imported.readers.sklearn_classifiers import unwrapped
from labwatt.training.imported.readers.sklearn_model import ScikitLearnModel
from labwatt.training.imported.readers.xgboost_model import XGBoostModel
from labwatt.training.imported.trial import survives_trial
from labwatt.training.imported.user_model import UserModel

# A pickle begins with the first, and PyTorch's and Keras's own files are zip archives.
_HOLDS_CODE = (b"\x80", b"PK\x03\x04")
_SUFFIXES_OF_PICKLES = (".pkl", ".pickle", ".joblib")


def load_model(given: Any, options: OwnModelOptions) -> tuple[UserModel, str]:
    """Returns the model, and its file's SHA-256, which is empty if it came from no file.

    Raises `InputError` for anything that cannot be imported.
    """
    if isinstance(given, str | PathLike):
        path = expand_home(given)
        content = path.read_bytes()
        model, checksum = _from_file(path, content, options), hashlib.sha256(content).hexdigest()
    else:
        model, checksum = _from_object(given, options), ""
    if options.rounds and not isinstance(model, XGBoostModel):
        raise InputError("--rounds is for an XGBoost model on its own: leave it out.")
    if options.zeros and not isinstance(model, XGBoostModel | ScikitLearnModel):
        raise InputError("--zeros is for an XGBoost model: leave it out.")
    if (options.output or options.scores) and not isinstance(model, OnnxModel):
        raise InputError("--output and --scores are for an ONNX graph: leave them out.")
    return model, checksum


def _from_file(path: Path, content: bytes, options: OwnModelOptions) -> UserModel:
    if content.startswith(_HOLDS_CODE) or path.suffix in _SUFFIXES_OF_PICKLES:
        raise InputError(
            f"{path.name} is a pickle or an archive, and loading one can run any code: export it "
            "as ONNX, or load it in your own Python and pass it to labwatt.import_model."
        )
    # An editor may have added this mark to a file of text.
    content = content.removeprefix(codecs.BOM_UTF8)
    if content.startswith(b"{"):
        if not survives_trial("xgboost", content):
            raise damaged_error(path.name)
        booster = xgboost.Booster(model_file=bytearray(content))
        return XGBoostModel(booster, options.rounds, options.zeros)
    if content.startswith((b"tree\n", b"tree\r\n")):
        return _from_lightgbm_file(path, content.replace(b"\r\n", b"\n"))
    return OnnxModel(content, path.name, options)


def _from_lightgbm_file(path: Path, content: bytes) -> UserModel:
    try:
        import lightgbm
    except ImportError:
        raise InputError(
            f"Reading {path.name} needs LightGBM: install labwatt[lightgbm]."
        ) from None
    # LightGBM would take the first trees of a file that was cut short for the whole model.
    if b"end of parameters" not in content or not survives_trial("lightgbm", content):
        raise damaged_error(path.name)
    return LightGBMModel(lightgbm.Booster(model_str=content.decode()))


def _from_object(model: Any, options: OwnModelOptions) -> UserModel:
    model = unwrapped(model)
    kind = type(model).__name__
    is_boosted = isinstance(model, xgboost.XGBModel) or is_lightgbm(model)
    if is_boosted and isinstance(model, BaseEstimator) and not model.__sklearn_is_fitted__():
        raise InputError(f"This {kind} has not been fitted: call its fit() first.")
    if isinstance(model, xgboost.Booster | xgboost.XGBModel):
        return XGBoostModel(model, options.rounds, options.zeros)
    if is_lightgbm(model):
        return LightGBMModel(model)
    if isinstance(model, BaseEstimator):
        return ScikitLearnModel(model, options.zeros)
    if isinstance(model, onnx.ModelProto):
        return OnnxModel(model.SerializeToString(), "The graph", options)
    raise InputError(
        f"A {kind} cannot be imported: give a fitted scikit-learn, XGBoost or LightGBM model, or "
        "export it as ONNX and give that file's path."
    )
