"""Results formatted as sentences."""
