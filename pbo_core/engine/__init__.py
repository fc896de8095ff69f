"""The engine of CSCV, CPCV and walk-forward: splits, objectives, compiled kernels and winner selection."""
