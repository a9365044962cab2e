"""Where a job runs: hostfile dialects, host ranges and filters. Nothing here touches the network."""
