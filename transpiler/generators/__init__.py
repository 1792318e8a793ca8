"""Generators: pipelines as classes, which a command line or a build system turns into files."""
