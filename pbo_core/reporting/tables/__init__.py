"""Results formatted as tables."""
