"""Types, expressions and statements: what every other layer speaks."""
