"""The command line. It only parses, calls `workflows` or starts a service, and prints."""
