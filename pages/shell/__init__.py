"""Layout, controls and state that all pages share."""
