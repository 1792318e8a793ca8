"""Lifted loops as a Python program."""

import keyword
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from ..emit.text import identifier
from ..ir import op
from ..ir.node import Node, Variable
from ..ir.traverse import postorder, use_counts
from ..ir.types import BOOL, F32, F64, I32, DType, c_name
from ..lower.inline import realization_order
from ..program.function import BUNDLE, Definition, Function
from .nest import Nest
from .regions import Outline

_LEVELS = {
    **{op.MUL: ("*", 1), op.DIV: ("/", 1), op.MOD: ("%", 1), op.ADD: ("+", 2), op.SUB: ("-", 2)},
    **{op.SHL: ("<<", 3), op.SHR: (">>", 3), op.AND: ("&", 3), op.OR: ("|", 3), op.XOR: ("^", 3)},
    **{op.EQ: ("==", 4), op.NE: ("!=", 4), op.LT: ("<", 4), op.LE: ("<=", 4)},
}
_RENAMED = {op.STRICT: "strict_float", BUNDLE: "gather"}
_LONGEST = 70


def _type(dtype: DType) -> str:
    return (
        "hl.Bool()"
        if dtype is BOOL
        else f"hl.{ {'int': 'Int', 'uint': 'UInt', 'float': 'Float'}[dtype.kind] }({dtype.bits})"
    )


def _cast(dtype: DType, text: str) -> str:
    return f"hl.cast(hl.Bool(), {text})" if dtype is BOOL else f"hl.{dtype.kind[0]}{dtype.bits}({text})"


def _literal(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[object, str] = {}
        self._taken = {"hl", "np"}

    def name(self, key: object, wanted: str) -> str:
        if key not in self._names:
            word = identifier(wanted)
            while word in self._taken or keyword.iskeyword(word) or word == "float":
                word = f"{identifier(wanted)}_{len(self._taken)}" if word[-1] == "_" else f"{word}_"
            self._names[key] = word
            self._taken.add(word)
        return self._names[key]

    def _text(self, node: Node, texts: dict[Node, tuple[str, int]]) -> tuple[str, int]:
        def operand(arg: Node, loosest: int = 9, beside: Node | None = None) -> str:
            """A number takes its type from the other operand."""
            if (
                beside
                and arg.is_const
                and not beside.is_const
                and arg.type is not BOOL
                and arg.fits(I32) != arg.type.is_float
            ):
                return _literal(arg.value)
            text, level = texts[arg]
            return text if level <= loosest else f"({text})"

        if isinstance(node, Variable):
            return self._names[node], 0
        if node.is_const:
            value = _literal(node.value)
            if node.type is I32 or (node.type is F32 and math.isfinite(node.value)):
                return value, 0
            return (
                f"hl.Expr(np.{node.type.name}({value}))"
                if node.type is F64 or not node.fits(I32)
                else _cast(node.type, value)
            ), 0
        args = [operand(arg) for arg in node.args]
        if node.op in _LEVELS:
            (symbol, level), (a, b) = _LEVELS[node.op], node.args
            return f"{operand(a, level - (level > 2), b)} {symbol} {operand(b, level - 1, a)}", level
        if node.op in (op.NOT, op.NEG):
            return f"{'~' if node.op == op.NOT else '-'}{operand(node.args[0], 0)}", 1
        if node.op == op.CALL:
            source, element = node.value
            return f"{self._names[source]}[{', '.join(args) or '()'}]" + f"[{element}]" * (
                len(getattr(source, "outputs", ())) > 1
            ), 0
        if node.op == op.CAST:
            return _cast(node.type, args[0]), 0
        if node.op == op.EXTERN:
            head = f"{c_name(node.type)} {node.value.name}({', '.join(map(c_name, node.value.parameters))});"
            if node.value not in self._names:
                self.lines.append(f'{self.name(node.value, node.value.name)} = hl.ExternFunction("{head}")')
            return f"{self._names[node.value]}({', '.join(args)})", 0
        if node.op == op.FMA:
            name = f"fma{'f' * (node.type is F32)}"
            head = f"{c_name(node.type)} {name}({', '.join([c_name(node.type)] * 3)});"
            return f'hl.ExternFunction("{head}")({", ".join(args)})', 0
        if node.op == op.SELECT and node.value is not None:
            args[2 - node.value] = f"hl.likely({args[2 - node.value]})"
        typed = [_type(node.type)] * (node.op in (op.UNDEF, op.REINTERPRET))
        return f"hl.{_RENAMED.get(node.op, node.op)}({', '.join([*typed, *args])})", 0

    def texts(self, roots: Sequence[Node]) -> list[str]:
        """What is used twice, or is long, gets a line of its own."""
        uses, texts = use_counts(roots), dict[Node, tuple[str, int]]()
        for node in postorder(roots):
            text, _ = texts[node] = self._text(node, texts)
            if (
                node.args
                and node not in roots
                and (len(text) > _LONGEST or (uses[node] > 1 and len(text) > 24))
            ):
                texts[node] = self.name(object(), f"t{sum(line[:1] == 't' for line in self.lines)}"), 0
                self.lines.append(f"{texts[node][0]} = {text}")
        return [texts[root][0] for root in roots]

    def _definition(self, function: Function, definition: Definition) -> None:
        if domain := definition.domain:
            ends = iter(self.texts([node for pair in domain.ranges for node in pair]))
            name = self.name(domain, "r")
            self.lines.append(
                f'{name} = hl.RDom([{", ".join(f"({lo}, {next(ends)})" for lo in ends)}], "{name}")'
            )
            self._names |= {
                v: f"{name}.{'xyzw'[i]}" if i < 4 else f"{name}[{i}]" for i, v in enumerate(domain.variables)
            }
        texts, rank = self.texts([*definition.args, *definition.values]), len(definition.args)
        site = ", ".join(texts[:rank]).replace("hl.gather(", "hl.scatter(") or "()"
        self.lines.append(f"{self._names[function]}[{site}] = {', '.join(texts[rank:])}")

    def nest(self, nest: Nest) -> None:
        functions, given = realization_order(nest.program.outputs), []
        for image in nest.parameters:
            name = self.name(image, image.name)
            if image.is_literal:
                values = ", ".join(map(_literal, image.buffer._storage().tolist()))
                self.lines.append(
                    f'{name} = hl.Buffer(np.array([{values}], np.{image.dtype.name}), "{name}")'
                )
            else:
                self.lines.append(f'{name} = hl.ImageParam({_type(image.dtype)}, {image.rank}, "{name}")')
                given.append(name)
        for symbol in nest.used_symbols():
            given.append(self.name(symbol.variable, symbol.name))
            self.lines.append(f'{given[-1]} = hl.Param({_type(symbol.dtype)}, "{given[-1]}")')
        variables = [self.name(v, v.name) for v in dict.fromkeys(v for f in functions for v in f.args)]
        for names, kind in ((variables, "Var"), ([self.name(f, f.name) for f in functions], "Func")):
            if names:
                self.lines.append(
                    f"{', '.join(names)} = "
                    + (
                        f'hl.{kind.lower()}s("{" ".join(names)}")'
                        if names[1:]
                        else f'hl.{kind}("{names[0]}")'
                    )
                )
        self.lines.append("")
        for function in functions:
            for definition in function.stages:
                self._definition(function, definition)
        outputs = ", ".join(self._names[f] for f in nest.program.outputs)
        self.lines += [
            "",
            *(f"# {line}" for line in nest.layouts()),
            f"return hl.Pipeline([{outputs}]), [{', '.join(given)}]",
        ]


def _definitions(functions: Sequence[Outline]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for function in functions:
        for nest in (nest for region in function.regions for nest in region.cases):
            writer, name = _Writer(), function.item.name
            writer.nest(nest)
            counts[name] += 1
            cases = [f"# For ({subject!r}) == {value!r}" for subject, value in nest.assumed.items()]
            suffix = f"_{counts[name]}" if counts[name] > 1 else "_" * keyword.iskeyword(name)
            head = f"def {identifier(name)}{suffix}():"
            yield "\n".join([head, *(f"    {line}".rstrip() for line in (*cases, *writer.lines))])


def python_text(functions: Sequence[Outline]) -> str:
    body = "\n\n\n".join(_definitions(functions))
    about = '"""Lifted from C. Each function returns a pipeline and its arguments."""\n\n'
    return (
        about
        + "import numpy as np\n\n" * ("np." in body)
        + f"import transpiler as hl\n\n\n{body}".rstrip()
        + "\n"
    )
