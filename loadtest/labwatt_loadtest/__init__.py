"""The load generator. `run.run_load` applies a `plan.Plan` to a server and returns its figures."""
