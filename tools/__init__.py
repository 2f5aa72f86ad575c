"""What contributors and CI run. None of it is installed."""
