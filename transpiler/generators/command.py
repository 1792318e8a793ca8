"""The command line that turns a generator into files."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..errors import HalideError, user_location
from ..files import cause, write_all
from ..lang.module import Module, ending, output_kind
from ..lang.params import declared_parameter
from ..target import Target
from .context import GeneratorContext
from .registry import instantiate, registered_names

_FOR_DSP = ("_dsp.c", "_glue.c", ".idl", ".mk")  # Ninja refuses a rule for files that it was not told of.
_PACKAGE = Path(__file__).parents[1]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "settings",
        nargs="*",
        metavar="NAME=VALUE",
        help="target=TARGET[,TARGET...], and generator parameters",
    )
    add("-g", dest="generator", metavar="GENERATOR", help="its name; not needed if there is only one")
    add("-f", dest="function", metavar="FUNCTION", help="the C function's name (default: the generator's)")
    add(
        "-n", dest="file", metavar="FILE", help="the files' name, without an ending (default: the function's)"
    )
    add("-o", dest="folder", metavar="FOLDER", default=".", help="where they go (default: here)")
    add(
        "-e",
        dest="outputs",
        metavar="OUTPUTS",
        default="c_header,static_library,registration",
        help="with commas between, any of c_source, c_header (h), object (o), static_library, assembly, "
        "bitcode, llvm_assembly, stmt, stmt_html, python_extension and registration (default: %(default)s)",
    )
    add("-r", dest="runtime", metavar="NAME", help="write the default hooks alone, as NAME.o or NAME.a")
    add("-t", dest="timeout", metavar="SECONDS", type=float, default=0, help="give up after this long")
    add("-v", dest="verbose", metavar="1|0", type=int, nargs="?", const=1, default=0, help="list the files")
    add("-d", dest="gradient", choices=["0"], help=argparse.SUPPRESS)
    add("--depfile", metavar="FILE", help="also write a Make rule that lists the Python files that were read")


def _settings(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    settings: dict[str, str] = {}
    for word in words:
        name, is_pair, value = word.partition("=")
        if not is_pair or not name:
            raise HalideError(f"{word!r} is not a setting.", "write NAME=VALUE, as in target=host.")
        settings[name] = value
    if "target" not in settings:
        raise HalideError(
            "No target was given.", "add one, such as target=host or target=arm-32-noos-no_neon."
        )
    return settings.pop("target").split(","), settings


def _only_generator() -> str:
    names = registered_names()
    if len(names) != 1:
        fix = f"choose among {', '.join(names)} with -g." if names else "mark a class with @hl.generator()."
        raise HalideError(f"There are {len(names)} generators.", fix)
    return names[0]


def _module(options: argparse.Namespace, targets: list[Target], settings: dict[str, str]) -> Module:
    name, variants = options.generator or _only_generator(), []
    for target in targets:
        if target.has_gpu_feature():
            raise HalideError(
                f"The target {target} names a GPU, and only CPUs are supported.", "drop that feature."
            )
        pipeline, inputs = instantiate(name, GeneratorContext(target), settings).build_pipeline()
        variants.append((pipeline._frozen_program(), [*map(declared_parameter, inputs)], target))
    return Module.of(options.function or name, variants)


def _make_rule(products: Sequence[str], script: str | None) -> bytes:
    """The user's own modules are those that are not installed."""
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")] + [_PACKAGE]
    files = [script, *(getattr(module, "__file__", None) for module in list(sys.modules.values()))]
    paths = dict.fromkeys(
        Path(file).absolute() for file in files if isinstance(file, str) and os.path.isfile(file)
    )
    own = [path for path in paths if not any(map(path.is_relative_to, installed))]
    made, read = (
        [str(path).replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#") for path in group]
        for group in (products, own)
    )
    # A rule for each file that is read keeps make going once that file is gone.
    return os.fsencode(f"{' '.join(made)}: {' '.join(read)}\n" + "".join(f"{path}:\n" for path in read))


def _contents(options: argparse.Namespace, script: str | None) -> dict[str, bytes]:
    suffixes, settings = _settings(options.settings)
    targets = [Target(text) for text in suffixes]
    kinds = list(dict.fromkeys(output_kind(name) for name in options.outputs.split(",") if name))
    if not kinds:
        raise HalideError("-e names no output.", "give some, as in -e c_source,h.")
    files: dict[str, bytes] = {}
    if options.runtime:
        prefix, wanted = (
            os.path.join(options.folder, options.runtime),
            {"object", "static_library"}.intersection(kinds),
        )
        paths = {kind: prefix + ending(kind, targets[-1]) for kind in sorted(wanted)}
        files |= Module("runtime", targets[-1]).contents(paths)
    if options.generator or not options.runtime:
        module = _module(options, targets, settings)
        prefix = os.path.join(options.folder, options.file or module.name())
        if len(targets) > 1 and "object" in kinds:
            kinds.remove("object")
            files |= module.separate_objects(prefix, suffixes)
        files |= module.contents({kind: prefix + ending(kind, targets[-1]) for kind in kinds})
    return files | (
        {options.depfile: _make_rule([path for path in files if not path.endswith(_FOR_DSP)], script)}
        if options.depfile
        else {}
    )


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def give_up() -> None:
        print(f"error: The generator took more than {seconds:g} seconds.", file=sys.stderr, flush=True)
        os._exit(1)

    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), give_up)
    if seconds > 0:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def generate(options: argparse.Namespace, script: str | None = None) -> None:
    with _time_limit(options.timeout):
        files = _contents(options, script)
    try:
        os.makedirs(options.folder, exist_ok=True)
    except (OSError, ValueError) as error:
        raise HalideError(
            f"Cannot make the folder {options.folder}: {cause(error)}.", "give -o another."
        ) from None
    write_all(files)
    if options.verbose:
        print(*files, sep="\n")


def reporting_errors(work: Callable[[], object]) -> None:
    """Ends the program with a message. That shows a place unless it is just where the command began."""
    start = user_location()
    try:
        work()
    except HalideError as error:
        unplaced = error.message + f"\nFix: {error.fix}" * bool(error.fix)
        sys.exit(f"error: {unplaced if error.location == start else error}")


def run_as_script(argv: Sequence[str] | None) -> None:
    parser = argparse.ArgumentParser(
        description="Writes a generator's pipeline as C, objects and other files."
    )
    add_options(parser)
    options = parser.parse_intermixed_args(argv)
    reporting_errors(lambda: generate(options))
