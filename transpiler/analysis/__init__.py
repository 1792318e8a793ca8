"""Questions about expressions: bounds, proofs, direction, associativity."""
