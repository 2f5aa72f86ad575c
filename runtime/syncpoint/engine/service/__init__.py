"""A map with `caller_mode: server`: running requests, staging their work, and writing it at the commit."""
