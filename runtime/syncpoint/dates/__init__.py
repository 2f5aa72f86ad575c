"""Dates as text, for rules and formats alike. Nothing here asks the host for its zone or its locale."""
