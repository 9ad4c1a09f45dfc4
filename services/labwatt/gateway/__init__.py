"""The pipeline, routing, the audit log, and the public APIs.

A call passes through `service/rpc/handlers.py`, an API such as `api/diagnostics.py`, `pipeline.py`,
its kind of task such as `kinds/table.py`, and `audit/log.py`.
"""
