"""The public APIs. Each one translates its requests for the pipeline."""
