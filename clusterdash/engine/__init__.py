"""The background process of one run: connections, attempts and restarts."""
