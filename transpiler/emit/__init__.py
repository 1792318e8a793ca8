"""From lowered statements to C text."""
