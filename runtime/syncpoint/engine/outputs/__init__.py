"""The building half of a run."""
