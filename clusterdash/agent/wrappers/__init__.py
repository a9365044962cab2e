"""Commands with a launcher inside: the command runs once per host, and the launcher's ranks become ours."""
