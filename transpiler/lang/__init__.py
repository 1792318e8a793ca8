"""The language as users write it."""
