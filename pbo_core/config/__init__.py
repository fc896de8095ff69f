"""Setting declarations, their typed keywords and the YAML loader."""
