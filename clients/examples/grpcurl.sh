#!/bin/sh
# Scores one specimen on `labwatt demo --keep-serving`, through reflection alone.
exec grpcurl -plaintext -d @ "${1:-127.0.0.1:50051}" labwatt.v1.DiagnosticsService/Predict <<'JSON'
{
  "task": "synthetic-urinalysis",
  "constraints": {"min_auroc": 0.7},
  "specimens": [{
    "id": "S1",
    "values": {
      "Age": {"number": 71}, "Sex": {"text": "F"}, "pH": {"number": 6.5},
      "Leukocyte esterase": {"text": "++"}, "Nitrite": {"text": "pos"}, "Protein": {"text": "trace"},
      "WBC": {"text": "10-25"}, "Bacteria": {"text": "moderate"}, "Squamous cells": {"text": "rare"},
      "Glucose": {"number": 5.4, "unit": "mmol/L"}
    }
  }]
}
JSON
