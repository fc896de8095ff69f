"""Data audits, significance tests, robustness checks and decision statistics. `reporting` presents their results."""
