"""Turns a laboratory's data into a stored version of a task.

Each kind of task has a trainer in its own folder: table/, series/ and detector/. Every trainer
starts from a `TrainingJob` (job.py) and returns `TrainingFindings` (findings.py), which publish.py
profiles, reports on and stores. The other modules here are shared between the trainers, schema/
infers a table's fields, and export/ writes ONNX graphs.
"""
