"""`transpiler translate`."""

import argparse
import os
import sys

from ..errors import HalideError
from ..files import write_whole
from ..lang.autoscheduling import usual_threads
from ..target import Target
lazy from .python_text import python_text
lazy from .source import Options, SourceError
lazy from .translation import Settings, Translation, read_source
lazy from .verify import verify


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="KERNEL.c")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    add("--target", default="host", help="such as x86-64-linux-avx2 or arm-64-linux (default: host)")
    add("-I", dest="includes", action="append", default=[], metavar="FOLDER", help="where headers are")
    add("-D", dest="defines", action="append", default=[], metavar="NAME[=VALUE]", help="defines a macro")
    add(
        "--function",
        dest="functions",
        action="append",
        default=[],
        metavar="NAME",
        help="only this one; may be repeated",
    )
    add("--threads", type=int, metavar="N", help="to schedule for; 1 leaves out OpenMP")
    add("--reassociate", action="store_true", help="lets float operations be reordered and fused")
    add("--approximate", action="store_true", help="takes vector math functions, whose last bits differ")
    add("--python", action="store_true", help="writes the lifted algorithm as a Python program instead")
    add("--verify", action="store_true", help="runs both versions on random arguments, and compares them")


def translate(options: argparse.Namespace) -> None:
    target, output = Target(options.target), options.output
    if target.has_gpu_feature() or (options.threads is not None and not 0 < options.threads <= 4096):
        raise HalideError("The target must be a CPU, and the threads from 1 to 4096.")
    try:
        source = read_source(options.file, Options(target, options.includes, options.defines))
    except SourceError as error:
        sys.exit(error.message)
    read = {options.file, *source.headers}
    if (
        output
        and os.path.exists(output)
        and any(os.path.exists(path) and os.path.samefile(output, path) for path in read)
    ):
        raise HalideError(f"{output} is the input, or a header of it.", "name another output.")
    threads = options.threads or usual_threads(target)
    translation = Translation(
        source, Settings(source.options, threads, options.functions, options.reassociate, options.approximate)
    )
    program = python_text(translation.functions).encode() if options.python else None
    text = translation.text() if options.verify or program is None else ""
    for line in translation.messages():
        print(line, file=sys.stderr)
    differs = False
    for verdict in verify(translation, text) if options.verify else ():
        print(verdict, file=sys.stdout if output else sys.stderr, flush=True)
        differs |= bool(verdict.difference)
    if differs:
        raise HalideError(
            "The translation differs from the original, so nothing was written.",
            "check the original for undefined behaviour.",
        )
    if output:
        write_whole(output, program or source.encoded(text))
    else:
        sys.stdout.buffer.write(program or source.encoded(text))
