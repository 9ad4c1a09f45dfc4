"""Has a candidate version score a task's live calls too, for the audit log alone.

The candidate runs in a process of its own, so that it shares no thread, lock, memory or backend
with a live call. In the gateway, `shadows` follows the store, `shadow` keeps one task's backlog,
and `process` watches its process. In that process, `scorer` runs a pipeline of its own on the
requests that `mapping` has put in the candidate's terms.
"""
