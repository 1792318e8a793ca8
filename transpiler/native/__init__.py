"""Building, caching, loading and calling the C."""
