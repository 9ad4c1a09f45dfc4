"""An MLServer runtime for onnxruntime."""

from typing import Any

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from onnx_model import session


class Mrsa(MLModel):
    """The smallest MLServer runtime that runs the graph."""

    async def load(self) -> bool:
        """Opens the graph that the model's settings name."""
        self._session = session(self.settings.parameters.uri)
        return True

    async def predict(self, request: Any) -> Any:
        """Returns the probability of the positive class for each row."""
        features = NumpyCodec.decode_input(request.inputs[0])
        [scores] = self._session.run(None, {"features": features})
        output = NumpyCodec.encode_output("probability", scores[:, 1])
        return InferenceResponse(model_name=self.name, outputs=[output])
