"""KServe with onnxruntime: python kserve_model.py GRAPH [--tuned] --grpc_port N --http_port N"""

import asyncio
import logging
import sys
from typing import Any

import kserve
import uvloop
from onnx_model import session


class MrsaModel(kserve.Model):
    """The smallest KServe model that runs the graph."""

    def __init__(self) -> None:
        super().__init__("mrsa")
        self._session = session(sys.argv[1])
        self.ready = True

    async def predict(self, request: Any, headers: object = None) -> Any:
        """Returns the probability of the positive class for each row."""
        [scores] = self._session.run(None, {"features": request.inputs[0].as_numpy()})
        output = kserve.InferOutput("probability", [len(scores)], "FP32")
        output.set_data_from_numpy(scores[:, 1], binary_data=True)
        return kserve.InferResponse(request.id, self.name, [output])


if __name__ == "__main__":
    tuned = "--tuned" in sys.argv
    if tuned:
        logging.disable(logging.INFO)
        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
        asyncio.set_event_loop(asyncio.new_event_loop())
    kserve.ModelServer(enable_latency_logging=not tuned).start([MrsaModel()])
