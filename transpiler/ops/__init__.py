"""Each compound operation, defined once in terms of simpler ones."""

from . import halves, integer, math, random, rounding

__all__ = ["halves", "integer", "math", "random", "rounding"]
