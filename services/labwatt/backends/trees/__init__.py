"""Scores batches on a graph's trees with a vectorised kernel, to the same bits as onnxruntime."""
