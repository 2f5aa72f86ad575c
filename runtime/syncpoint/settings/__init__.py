"""From YAML files to checked settings, each with its place in the file."""
