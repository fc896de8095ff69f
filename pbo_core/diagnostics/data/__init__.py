"""Audits of the input data."""
