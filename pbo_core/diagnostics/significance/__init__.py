"""Tests of statistical significance that allow for the search."""
