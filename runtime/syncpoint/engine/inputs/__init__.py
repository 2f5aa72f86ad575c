"""The reading half of a run."""
