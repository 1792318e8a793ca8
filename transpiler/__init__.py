"""Halide's language in pure Python, compiled to readable C99."""
