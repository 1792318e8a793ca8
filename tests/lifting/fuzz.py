"""Translates random loop nests, and compares them with the originals: python -m tests.lifting.fuzz"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import transpiler as hl
from transpiler.lifting.source import Options, Source
from transpiler.lifting.translation import Settings, Translation

from .nests import FLOATS, PRELUDE, nest

BATCH = 20
UNDEFINED = "signed-integer-overflow,shift,integer-divide-by-zero,float-cast-overflow,vla-bound"


def translated(text, target="host", threads=2, **settings):
    """The translation, and the new file."""
    options = Options(hl.Target(target))
    source = Source(text if isinstance(text, bytes) else text.encode(), "kernel.c", ".", options)
    translation = Translation(source, Settings(options, threads, **settings))
    return translation, translation.text()


def _table(nests):
    rows, heads = [], []
    for name, _, types, is_exact in nests:
        sizes = ", ".join(f"sizeof({ctype})" for ctype in types)
        floats = ", ".join(str(int(ctype in FLOATS)) for ctype in types)
        heads.append(f"Function old_{name}, {name};\n")
        rows.append(f'{{"{name}", old_{name}, {name}, {{{sizes}}}, {{{floats}}}, {is_exact:d}}},\n')
    return f"{''.join(heads)}static const Nest nests[] = {{\n{''.join(rows)}{{0}}}};\n"


def compare(seeds, target="host"):
    """What went wrong, and how many nests ran their new loops."""
    nests = [*map(nest, seeds)]
    text = "\n".join([PRELUDE, *(each.text for each in nests)])
    try:
        new = translated(text, target, 1 + seeds[0] // BATCH % 2)[1]
    except Exception:
        if len(seeds) == 1:
            return [f"{nests[0].name}: {traceback.format_exc(-3)}"], 0
        return [line for seed in seeds for line in compare([seed], target)[0]], 0
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.PIPE, text=True, timeout=600)
        # Even unoptimised, gcc drops a read whose value is multiplied by a known 0, and it would go unseen.
        old = text.replace("long long nest_", "long long old_nest_").replace("const ", "const volatile ")
        Path(folder, "old.c").write_text(old)
        Path(folder, "new.c").write_text(
            "extern int taken;\n" + new.replace("return is_done", "return taken |= is_done, is_done")
        )
        Path(folder, "nests.h").write_text(_table(nests))
        run(
            [
                "gcc",
                "-w",
                "-fno-builtin",  # gcc would fold abs(a * b), and with it the check for overflow.
                f"-fsanitize=thread,{UNDEFINED}",
                "-fsanitize-undefined-trap-on-error",
                "-c",
                "old.c",
            ]
        )
        harness = Path(__file__).with_name("harness.c")
        run(["gcc", "-w", "-O1", "-fopenmp", "-I.", harness, "new.c", "old.o", "-lm", "-o", "nests"])
        output = run(["env", "OMP_WAIT_POLICY=passive", "./nests"]).stdout
    return re.findall(r"DIFFERS (.*)", output), output.count("ran ")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.lifting.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**7) * BATCH)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--target", default="host", help="one that this machine runs")
    parser.add_argument("--show", action="store_true", help="prints the nest of the seed")
    options = parser.parse_args()
    if options.show:
        return print(PRELUDE, nest(options.seed).text, sep="\n")
    seeds, failures, ran = range(options.seed, options.seed + options.count), 0, 0
    batches = [seeds[i : i + BATCH] for i in range(0, len(seeds), BATCH)]
    with ProcessPoolExecutor(options.jobs) as pool:
        for problems, count in pool.map(partial(compare, target=options.target), batches):
            failures, ran = failures + len(problems), ran + count
            print("".join(f"{line}\n" for line in problems), end="", flush=True)
    print(f"{len(seeds)} nests from seed {options.seed}: {ran} ran their new loops, {failures} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
