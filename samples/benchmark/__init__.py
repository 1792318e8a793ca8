"""Times every sample under transpiler and under Halide: `python -m samples.benchmark --help`."""
