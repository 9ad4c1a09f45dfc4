"""Connects an LIS to the gateway by HL7 v2 over MLLP.

A message passes through these modules, which `service` runs:

1. `receiver` checks it, and `events` reads its results, cancellations and patient updates.
2. `inbox` applies those to the stored cases, and only then is the message acknowledged.
3. `scorer` asks `decisions` what each changed case needs, and has the gateway score it.
4. `replies` writes the answer as an ORU^R01, and `outbox` stores it.
5. `sender` delivers it to the LIS, until the LIS acknowledges it.
"""
