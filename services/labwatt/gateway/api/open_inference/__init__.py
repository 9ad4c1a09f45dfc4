"""The Open Inference Protocol, translated to and from Predict."""
