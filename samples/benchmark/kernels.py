"""Times the translations of samples/kernels beside the originals, which `gcc -O3 -march=native` builds."""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import transpiler as hl
from transpiler.lang.autoscheduling import usual_threads
from transpiler.lifting.source import Options
from transpiler.lifting.translation import Settings, Translation, read_source
from transpiler.lifting.verify import verify


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m samples.benchmark.kernels", description=__doc__)
    parser.add_argument(
        "files", nargs="*", default=sorted((Path(__file__).parents[1] / "kernels").glob("*.c"))
    )
    parser.add_argument("--target", default="host", help="a foreign one compares counts of instructions")
    given = parser.parse_args(argv)
    options, ratios, failed = (
        Options(hl.Target(given.target)),
        defaultdict[int, dict[str, float]](dict),
        False,
    )
    for path in given.files:
        translation = Translation(
            read_source(str(path), options), Settings(options, usual_threads(options.target))
        )
        for verdict in verify(translation, translation.text(), trials=8):
            print(verdict, flush=True)
            failed |= bool(verdict.difference)
            for threads, ratio in (verdict.speedups or {}).items():
                ratios[threads][verdict.function] = ratio
    for threads, own in ratios.items():
        worst, mean = min(own, key=own.__getitem__), geometric_mean(own.values())
        kind = f"Threads: {threads}" if threads else "Instructions"
        print(f"{kind}. Geometric mean of {len(own)}: {mean:.2f}x. Worst: {worst}, {own[worst]:.2f}x.")
    return failed


if __name__ == "__main__":
    sys.exit(main())
