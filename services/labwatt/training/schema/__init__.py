"""Works out a task's fields and outcome from its training file."""
