"""runtime_c is real C, and the emitter's quick split of it agrees with a parser's."""

import re

import pytest
from pycparser import c_ast, c_parser

from tests.support import COMPILERS, GCC, STRICT, command
from transpiler.emit import runtime

from .driving import SANITIZE

FILES = sorted(path.name for path in runtime.DIRECTORY.glob("*.c") if path.name != runtime.REPLAY_FILE)
TYPES = [
    "bool",
    "size_t",
    "va_list",
    "FILE",
    "halide_buffer_t",
    "halide_dimension_t",
    "intptr_t",
    "uintptr_t",
]
TYPES += [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def parsed(name):
    """The top-level definitions of a file, by name."""
    text = re.sub(r"/\*.*?\*/|__attribute__\(\(.*?\)\)", "", runtime.read(name), flags=re.DOTALL)
    text = re.sub(r"va_arg\((\w+), [\w *]+\)", r"va_arg(\1)", re.sub(r"(?m)^#.*", "", text))
    unit = c_parser.CParser().parse("".join(f"typedef int {name};" for name in TYPES) + text)
    return {getattr(item, "decl", item).name: item for item in unit.ext[len(TYPES) :]}


def mentions(node):
    own = [node.name] if isinstance(node, c_ast.ID) else getattr(node, "names", [])
    return {name for name in own if name.startswith("tp_")}.union(*map(mentions, node))


def standalone(symbols, is_jit):
    pieces = runtime.closure(symbols, is_jit)
    includes = dict.fromkeys(line for piece in pieces for line in piece.includes)
    return "\n".join([*includes, "#include <stdint.h>", runtime.read("abi.h"), *(p.text for p in pieces), ""])


@pytest.mark.parametrize("is_jit", [False, True])
def test_pieces_match_the_call_graph(is_jit):
    definitions = {}
    for name in sorted(FILES, key=lambda name: name == "jit.c"):
        definitions |= parsed(name) if is_jit or name != "jit.c" else {}
    graph = {name: mentions(item) - {name} for name, item in definitions.items()}
    assert {name: set(piece.needs) for name, piece in runtime.pieces(is_jit).items()} == graph
    assert set().union(*graph.values()) <= set(graph)


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("name", FILES)
def test_each_file_compiles_given_only_what_it_calls(tmp_path, name, compiler):
    own = parsed(name)
    borrowed = set().union(*map(mentions, own.values())) - set(own)
    (tmp_path / "borrowed.h").write_text(standalone(sorted(borrowed), False) if borrowed else "")
    flags = (*STRICT, "-Wno-unused-function", "-fsyntax-only", "-include", tmp_path / "borrowed.h")
    for openmp in ((), ("-fopenmp",)):
        command(compiler, *flags, *openmp, runtime.DIRECTORY / name)


@pytest.mark.parametrize("is_jit", [False, True])
def test_each_piece_brings_all_that_it_needs(tmp_path, is_jit):
    for symbol in runtime.pieces(is_jit):
        (tmp_path / f"{symbol}.c").write_text(standalone([symbol], is_jit))
    command(GCC, *STRICT, "-Wno-unused", "-fopenmp", "-fsyntax-only", *tmp_path.iterdir())


def test_formatting_stays_inside_its_text(tmp_path):
    main = r"""
    int main(void) {
        char format[5000] = "";
        tp_print("%d %u %b %f %e 100%%\n", INT64_MIN, UINT64_MAX, 1, 0.5, 1e300);
        for (int i = 0; i < 4030; i++) format[i] = '.';
        format[4030] = '%', format[4031] = 'f';
        tp_print(format, 1e300);
        return 0;
    }
    """
    (tmp_path / "main.c").write_text(standalone(["tp_print"], False) + main)
    command(GCC, *STRICT, *SANITIZE, "main.c", "-o", "main", cwd=tmp_path)
    first, second = command(tmp_path / "main").splitlines()
    assert first == f"{-(2**63)} {2**64 - 1} true 0.500000 1.000000e+300 100%"
    assert 4030 < len(second) < 4096
