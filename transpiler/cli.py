"""The `transpiler` command."""

import argparse
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from .errors import HalideError
from .generators import command
from .lifting import command as translation


def _load(script: str, arguments: Sequence[str]) -> None:
    """Runs the file as Python would, but for its name, so that it only defines its generators."""
    if not os.path.isfile(script):
        raise HalideError(f"There is no file {script}.", "give the path of a Python file with a generator.")
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.abspath(script)))
    try:
        runpy.run_path(script, run_name="__generator__")
    except SyntaxError as error:
        sys.exit(f"error: {error.filename or script}:{error.lineno or 1}: {error.msg}")


def _with_generator(
    name: str, add_options: Callable[[argparse.ArgumentParser], None], arguments: list[str]
) -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"transpiler {name}", description=_COMMANDS[name][1])
    parser.add_argument("script", metavar="GEN.py", help="the file that defines the generator")
    add_options(parser)
    options = parser.parse_intermixed_args(arguments)
    _load(options.script, [word for word in arguments if word is not options.script])
    return options


def _generate(arguments: list[str]) -> None:
    options = _with_generator("generate", command.add_options, arguments)
    command.generate(options, options.script)


def _tune(arguments: list[str]) -> None:
    command.tune(_with_generator("tune", command.add_tuning_options, arguments))


def _translate(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("transpiler translate", description=_COMMANDS["translate"][1])
    translation.add_options(parser)
    translation.translate(parser.parse_args(arguments))


def _cmake(arguments: list[str]) -> None:
    argparse.ArgumentParser("transpiler cmake", description=_COMMANDS["cmake"][1]).parse_args(arguments)
    print(Path(command.__file__).with_name("Transpiler.cmake").as_posix())


_COMMANDS = {
    "generate": (_generate, "Writes a generator's pipeline as C, objects and other files."),
    "tune": (_tune, "Searches for a generator's fastest schedule, which later builds then use."),
    "translate": (_translate, "Rewrites a C file so that its loop nests run on vectors and threads."),
    "cmake": (_cmake, "Prints the path of the file that defines add_transpiler_library for CMake."),
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "transpiler",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="commands:\n" + "\n".join(f"  {name:10} {text}" for name, (_, text) in _COMMANDS.items()),
    )
    parser.add_argument("command", choices=_COMMANDS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see transpiler COMMAND --help")
    options = parser.parse_args(argv)
    command.reporting_errors(lambda: _COMMANDS[options.command][0](options.arguments))
