"""Workarounds for Streamlit, each with its reason. Check this package and shell.css on an upgrade."""
