"""Input sources (paths, directories, archives and uploads) and their size limits."""
