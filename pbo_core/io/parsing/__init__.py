"""Parsers that turn file bytes into cells, and cells into numbers, dates and names."""
