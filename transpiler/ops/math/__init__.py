"""The math functions, as branch-free formulas. Importing this package fills `MATH_FUNCTIONS`.

The formulas count on each operation being rounded as written: nothing may fuse or reassociate them.
"""

from . import erf, exponential, fast, hyperbolic, inverse, logarithm, power, trigonometric

__all__ = ["erf", "exponential", "fast", "hyperbolic", "inverse", "logarithm", "power", "trigonometric"]
