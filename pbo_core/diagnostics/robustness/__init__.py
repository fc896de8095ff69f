"""Out-of-sample degradation, and sensitivity to the design and to costs."""
