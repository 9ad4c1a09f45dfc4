"""A file per command: `train_series.py` holds `train_series`, which is `train-series`."""
