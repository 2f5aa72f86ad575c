"""Scratch resources that claim exactly what the real ones do, so that the engine plans and commits alike."""
