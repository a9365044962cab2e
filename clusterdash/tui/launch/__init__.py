"""The launch screen: hosts, backend and job."""
