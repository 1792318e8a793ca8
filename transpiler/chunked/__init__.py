"""Realizing a pipeline chunk by chunk, on Dask."""
