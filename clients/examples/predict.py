"""Scores one specimen on `labwatt demo --keep-serving`: python predict.py [HOST:PORT]"""

import sys

from labwatt_client import Client, pb, predict_request, prediction_of, specimen

urine = specimen(
    "S1",
    {
        "Age": 71,
        "Sex": "F",
        "pH": 6.5,
        "Leukocyte esterase": "++",
        "Nitrite": "pos",
        "Protein": "trace",
        "WBC": "10-25",
        "Bacteria": "moderate",
        "Squamous cells": "rare",
        "Glucose": (5.4, "mmol/L"),
    },
)
request = predict_request("synthetic-urinalysis", [urine], pb.Constraints(min_auroc=0.7))
with Client(sys.argv[1] if sys.argv[1:] else "127.0.0.1:50051") as client:
    response = client.predict(request)

prediction, receipt = prediction_of(response.results[0]), response.receipt  # raises if refused
print(urine.id, prediction.label, prediction.probability)
print(f"{response.model}, version {response.version}: {receipt.joules} J ({receipt.energy_source})")
