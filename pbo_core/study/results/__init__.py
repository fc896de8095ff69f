"""The functions that compute the cached results of an `Analysis`."""
