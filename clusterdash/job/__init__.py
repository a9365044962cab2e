"""What to run: the job description, and the options and files that it is built from."""
