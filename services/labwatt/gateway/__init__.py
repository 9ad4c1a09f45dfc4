"""The pipeline, routing, audit, and the public APIs."""
