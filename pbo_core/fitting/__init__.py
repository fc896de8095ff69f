"""Execution of the user's model code on each split."""
