"""Our timing loop, loaded by its path, since Halide's Python cannot import the package around it."""

import runpy

from samples.worker import CHECKOUT

best_time = runpy.run_path(str(CHECKOUT / "transpiler" / "stopwatch.py"))["best_time"]
