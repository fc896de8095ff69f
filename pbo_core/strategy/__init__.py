"""The YAML strategy language, and the backtest that sweeps a strategy over one price series."""
