"""The command line that turns a generator into files."""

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
from ..lang.autoscheduling import load_plugin, settings_of
from ..lang.module import Module, ending, output_kind
from ..lang.params import declared_parameter
from ..lang.results import AutoschedulerParams
from ..target import Target
from .context import GeneratorContext
from .registry import instantiate, registered_names, source_of
lazy from ..autoschedule.files import ScheduleFile, holds_schedule

_FOR_DSP = ("_dsp.c", "_glue.c", ".idl", ".mk")  # Ninja refuses a rule for files that it was not told of.
_PACKAGE = Path(__file__).parents[1]


def _add_names(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "settings",
        nargs="*",
        metavar="NAME=VALUE",
        help="target=TARGET[,TARGET...], generator parameters, and autoscheduler=auto",
    )
    add("-g", dest="generator", metavar="GENERATOR", help="its name; not needed if there is only one")
    add("-f", dest="function", metavar="FUNCTION", help="the C function's name (default: the generator's)")
    add(
        "-n", dest="file", metavar="FILE", help="the files' name, without an ending (default: the function's)"
    )
    add("--schedule", metavar="FILE", help="a schedule file (default: FILE.schedule.py beside the generator)")


def add_tuning_options(parser: argparse.ArgumentParser) -> None:
    _add_names(parser)
    add = parser.add_argument
    add("--seconds", type=float, default=60, help="how long to search for (default: %(default)s)")
    add(
        "--sizes",
        type=lambda text: text.split("x"),
        metavar="WxH",
        help="the output's, in place of its estimates",
    )
    add(
        "--command",
        default=(),
        help="is given a folder with the C and its header, and prints its time on a board",
    )


def add_options(parser: argparse.ArgumentParser) -> None:
    _add_names(parser)
    parser.set_defaults(read=[])  # the schedule files that are used
    add = parser.add_argument
    add("-p", dest="plugins", default="", help=argparse.SUPPRESS)
    add("-o", dest="folder", metavar="FOLDER", default=".", help="where they go (default: here)")
    add(
        "-e",
        dest="outputs",
        metavar="OUTPUTS",
        default="c_header,static_library,registration",
        help="with commas between, any of c_source, c_header (h), object (o), static_library, assembly, "
        "bitcode, llvm_assembly, stmt, stmt_html, schedule, python_extension and registration "
        "(default: %(default)s)",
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


def _autoscheduler(settings: dict[str, str]) -> AutoschedulerParams:
    """Takes its settings out of those for the generator."""
    own = {name: settings.pop(name) for name in list(settings) if name.partition(".")[0] == "autoscheduler"}
    params = AutoschedulerParams(
        own.pop("autoscheduler", ""), {name.partition(".")[2]: value for name, value in own.items()}
    )
    if params.extra and not params.name:
        raise HalideError("The autoscheduler has settings, but no name.", "add autoscheduler=auto.")
    return params


def _schedule_beside(options: argparse.Namespace) -> str:
    """Where the tuner leaves a schedule, unless it is told otherwise."""
    name = options.generator or _only_generator()
    return os.path.join(
        os.path.dirname(source_of(name)), f"{options.file or options.function or name}.schedule.py"
    )


def _saved_schedule(options: argparse.Namespace, target: Target) -> str | None:
    if options.schedule or not os.path.exists(path := _schedule_beside(options)):
        return options.schedule or None
    if not holds_schedule(path):
        return None
    if (own := ScheduleFile.read(path).target) != str(target):
        print(f"note: {path} is for {own}, so it is not used for {target}.", file=sys.stderr)
        return None
    return path


def _module(options: argparse.Namespace, targets: list[Target], settings: dict[str, str]) -> Module:
    name, params, variants = options.generator or _only_generator(), _autoscheduler(settings), []
    for plugin in filter(None, options.plugins.split(",")):
        load_plugin(plugin)
    for target in targets:
        saved = None if params.name and not options.schedule else _saved_schedule(options, target)
        context = GeneratorContext(target, AutoschedulerParams("auto") if saved else params)
        pipeline, inputs = instantiate(name, context, settings).build_pipeline()
        if saved:
            pipeline.load_schedule(saved)
            options.read.append(saved)
        elif params.name:
            pipeline.apply_autoscheduler(target, params)
        variants.append((pipeline._frozen_program(), [*map(declared_parameter, inputs)], target))
    return Module.of(options.function or name, variants)


def tune(options: argparse.Namespace) -> None:
    targets, settings = _settings(options.settings)
    if len(targets) > 1:
        raise HalideError(
            "Only one target can be tuned at a time.", "give each its own file, with --schedule."
        )
    name, target = options.generator or _only_generator(), Target(targets[0])
    params = _autoscheduler(
        {"autoscheduler": "auto"}
        | {key: settings.pop(key) for key in list(settings) if key.startswith("autoscheduler")}
    )
    pipeline, inputs = instantiate(name, GeneratorContext(target, params), settings).build_pipeline()
    path = options.schedule or _schedule_beside(options)
    result = pipeline.autotune(
        options.seconds,
        target,
        **settings_of(params),
        sizes=options.sizes,
        file=path,
        command=options.command,
        arguments=inputs,
        name=options.function or name,
        progress=sys.stderr.isatty(),
    )
    print(f"{path}: {result.speedup:.2f}x as fast as at the start, after {result.trials} trials.")
    if result.was_interrupted:
        sys.exit(130)


def _make_rule(products: Sequence[str], read: Sequence[str | None]) -> bytes:
    """The user's own modules are those that are not installed."""
    installed = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")] + [_PACKAGE]
    files = [*read, *(getattr(module, "__file__", None) for module in list(sys.modules.values()))]
    paths = dict.fromkeys(
        Path(file).absolute() for file in files if isinstance(file, str) and os.path.isfile(file)
    )
    own = [path for path in paths if not any(map(path.is_relative_to, installed))]
    made, needed = (
        [str(path).replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#") for path in group]
        for group in (products, own)
    )
    # A rule for each file that is read keeps make going once that file is gone.
    return os.fsencode(f"{' '.join(made)}: {' '.join(needed)}\n" + "".join(f"{path}:\n" for path in needed))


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
        {
            options.depfile: _make_rule(
                [path for path in files if not path.endswith(_FOR_DSP)], [script, *options.read]
            )
        }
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
