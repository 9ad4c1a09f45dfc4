"""An adapter for each kind of task, which turns a user's files into requests."""
