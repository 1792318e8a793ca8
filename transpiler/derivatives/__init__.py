"""Reverse-mode differentiation, which builds the derivatives of a pipeline as ordinary Funcs."""
