"""Per-tab and per-browser state."""
