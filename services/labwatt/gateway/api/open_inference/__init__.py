"""The Open Inference Protocol (KServe v2), for table tasks."""
