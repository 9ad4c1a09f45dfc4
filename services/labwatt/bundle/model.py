"""A model in memory, as training makes it and a backend loads it."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labwatt.bundle.manifest import ModelCard

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    """A model's card, its graphs, and the data that shows whether it runs correctly."""

    card: ModelCard
    graph: bytes
    # Synthetic inputs, and what the model gave for them when it was trained.
    check_inputs: Tensors
    check_outputs: Tensors
    # The graph that also gives contributions, when `card.explainable`.
    explainer: bytes | None = None

    def files(self) -> dict[str, bytes]:
        """Returns the model's files, by their paths within a version's folder."""
        name = self.card.name
        files = {
            graph_file(name): self.graph,
            f"checks/{name}.inputs.npz": _pack(self.check_inputs),
            f"checks/{name}.outputs.npz": _pack(self.check_outputs),
        }
        if self.explainer is not None:
            files[f"explainers/{name}.onnx"] = self.explainer
        return files

    @classmethod
    def from_files(cls, card: ModelCard, read: Callable[[str], bytes]) -> "Model":
        """Reads a model back, with a function that returns the file at each such path."""
        return cls(
            card,
            read(graph_file(card.name)),
            _unpack(read(f"checks/{card.name}.inputs.npz")),
            _unpack(read(f"checks/{card.name}.outputs.npz")),
            read(f"explainers/{card.name}.onnx") if card.explainable else None,
        )


def graph_file(model_name: str) -> str:
    """Returns the path of a model's graph within a version's folder."""
    return f"graphs/{model_name}.onnx"


def _pack(tensors: Tensors) -> bytes:
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **tensors)
    return archive.getvalue()


def _unpack(archive: bytes) -> Tensors:
    return dict(np.load(io.BytesIO(archive), allow_pickle=False))
