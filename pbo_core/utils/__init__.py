"""Array, concurrency, file and text utilities with no knowledge of the domain."""
