"""The names with which a bundle says where a model runs, and in what."""

from typing import Literal

# Each backend can be a service of its own, and be scaled alone.
BackendName = Literal["trees", "neural", "vision"]
# An "onnx" graph is the whole model. An "onnx-detector" graph scores an image's windows, and its
# runtime decodes the image and picks the boxes.
ModelFormat = Literal["onnx", "onnx-detector"]
