"""Selection rules, the forecast, the outlook and the verdict."""
