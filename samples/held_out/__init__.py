"""Pipelines that the compiler was not tuned on, which show whether its gains are general."""
