"""Chooses a schedule from a cost model, or by measurement."""
