"""Diagnostic models from a laboratory's own data, served over gRPC for the least energy."""

import os

# Both runtimes report usage over the network unless told otherwise before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
