"""Each compound operation, defined once in terms of simpler ones."""
