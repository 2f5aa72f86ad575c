"""Proving a map: its tests, and what a crash does to it. Both run the real engine on scratch resources."""
