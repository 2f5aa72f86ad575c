"""Proving a map before it meets real data: its tests, and its crash test."""
