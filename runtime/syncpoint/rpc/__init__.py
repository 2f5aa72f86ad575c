"""Service calls that commit with their caller: the protocol, and what each side keeps. See docs/calls.md."""
