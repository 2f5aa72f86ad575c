"""Real servers for tests and benchmarks, started on loopback in scratch folders."""
