"""The public APIs. Each translates its requests for the pipeline, and encodes the results."""
