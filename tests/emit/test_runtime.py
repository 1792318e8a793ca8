"""runtime_c is real C, and the emitter's quick split of it agrees with a parser's."""

import re

import pytest
from pycparser import c_ast, c_parser

from tests.support import COMPILERS, GCC, STRICT, command
from transpiler.emit import runtime

from .driving import SANITIZE

FILES = sorted(
    path.relative_to(runtime.DIRECTORY).as_posix()
    for pattern in ("*.c", "variants/*.c")
    for path in runtime.DIRECTORY.glob(pattern)
    if path.name not in (runtime.REPLAY_FILE, "hexagon.c", "hvx.c")  # tests/simd builds those two
)
VARIANTS = [
    (),
    ("jit",),
    ("small", "no_libm", "no_stdio", "bare"),
    ("logcat", "setters", "tasks", "pool"),
    ("setters", "tasks"),
]
TYPES = [
    "bool",
    "size_t",
    "va_list",
    "FILE",
    "halide_buffer_t",
    "halide_dimension_t",
    "halide_type_t",
    "intptr_t",
    "uintptr_t",
]
TYPES += ["pthread_t", "pthread_mutex_t", "pthread_cond_t"]
TYPES += [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def parsed(name):
    """The top-level definitions of a file, by name."""
    unread = r"""/\*.*?\*/|__attribute__\(\(.*?\)\)|__asm__\(.*?\);|extern "C"|TP_HOOK """
    text = re.sub(unread, "", runtime.read(name), flags=re.DOTALL)
    text = re.sub(r"va_arg\((\w+), [\w *]+\)", r"va_arg(\1)", re.sub(r"(?m)^#.*", "", text))
    types = TYPES + ["tp_task"] * name.endswith("pool.c")
    unit = c_parser.CParser().parse("".join(f"typedef int {name};" for name in types) + text)
    found = {getattr(item, "decl", item).name: item for item in unit.ext[len(types) :]}
    return {name: item for name, item in found.items() if runtime.SYMBOL.fullmatch(name)}


def mentions(node):
    own = [node.name] if isinstance(node, c_ast.ID) else getattr(node, "names", [])
    return set(filter(runtime.SYMBOL.fullmatch, own)).union(*map(mentions, node))


def standalone(symbols, variants):
    pieces = runtime.closure(symbols, variants)
    includes = dict.fromkeys(line for piece in pieces for line in piece.includes)
    return "\n".join([*includes, "#include <stdint.h>", runtime.abi(), *(p.text for p in pieces), ""])


@pytest.mark.parametrize("name", FILES)
def test_pieces_match_the_call_graph(name):
    graph = {symbol: mentions(item) - {symbol} for symbol, item in parsed(name).items()}
    pieces = runtime.pieces_of(name)
    assert {s: set(piece.needs) - {"TP_HOOK"} for s, piece in pieces.items() if s.islower()} == graph


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("variants", VARIANTS, ids=str)
def test_each_piece_brings_all_that_it_needs(tmp_path, variants, compiler):
    own = [symbol for name in variants for symbol in runtime.pieces_of(f"variants/{name}.c")]
    for symbol in own or runtime.pieces(()):
        (tmp_path / f"{symbol}_{symbol.islower()}.c").write_text(standalone([symbol], variants))
    flags = ("-Wno-unused-function", "-Wno-unused-variable", "-Wno-unused-const-variable", "-fopenmp")
    command(compiler, *STRICT, *flags, "-fsyntax-only", *tmp_path.iterdir())


@pytest.mark.parametrize("variants", [(), ("no_libm", "no_stdio")], ids=str)
def test_formatting_stays_inside_its_text(tmp_path, variants):
    main = r"""
    int main(void) {
        char format[5000] = "";
        tp_print(NULL, "%d %u %b %f %f %e %e %s 100%%\n", INT64_MIN, UINT64_MAX, 1,
            0.5, -12.0625, 1e300, 2.5e-7, "so");
        for (int i = 0; i < 4030; i++) format[i] = '.';
        format[4030] = '%', format[4031] = 'f';
        tp_print(NULL, format, 1e300);
        return 0;
    }
    """
    (tmp_path / "main.c").write_text(standalone(["tp_print"], variants) + main)
    command(GCC, *STRICT, *SANITIZE, "main.c", "-o", "main", cwd=tmp_path)
    first, second = command(tmp_path / "main").splitlines()
    assert first == f"{-(2**63)} {2**64 - 1} true 0.500000 -12.062500 1.000000e+300 2.500000e-07 so 100%"
    assert 4030 < len(second) < 4096
