"""Pipelines worth copying, and the benchmark that times them."""
