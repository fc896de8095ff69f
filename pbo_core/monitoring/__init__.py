"""Frozen decisions and the check of live results against them."""
