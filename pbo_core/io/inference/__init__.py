"""Conversion of a parsed table to `Returns`: value kind, missing values, frequency and read options."""
