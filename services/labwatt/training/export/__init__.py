"""Writes trained models as ONNX graphs, and checks that nothing was lost on the way."""
