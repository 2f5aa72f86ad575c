"""The only code that commits. It knows no maps, rules or modes. Start with `coordinator.py`."""
