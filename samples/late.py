"""Algorithms with no schedule, written after the autoscheduler was tuned."""

from samples.registry import SAMPLES

LATE = {}
PIPELINES = SAMPLES | LATE
