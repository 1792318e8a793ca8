"""The plain-data description of a test case."""

import re
from typing import NamedTuple

INLINE_REDUCTIONS = ("sum", "product", "maximum", "minimum", "argmax", "argmin")


class Invalid(Exception):
    """The case has no single right answer, or is too large to be worth running."""


class Node(NamedTuple):
    """An expression. `op` is a row of `operations.TABLE`, or one of these, which use `attr`:

    const: the value.  var: "x", or "r0.x" in a Domain.  param: its name.
    load: (Func or Input name, tuple element or None), with the indices as `args`.
    An inline reduction: (Domain name, tuple element or None).
    """

    op: str
    type: str
    args: tuple = ()
    attr: object = None


class Domain(NamedTuple):
    name: str
    ranges: tuple  # (min, extent) Nodes, innermost first
    where: tuple = ()

    @property
    def vars(self):
        return [f"{self.name}.{axis}" for axis in "xyz"[: len(self.ranges)]]


class Definition(NamedTuple):
    indices: tuple
    values: tuple
    # What a schedule may do with the RVars: "ordered" (nothing but split), "associative" or "independent".
    freedom: str = "ordered"

    @property
    def nodes(self):
        return self.indices + self.values

    @property
    def domain_name(self):
        """An update runs over the Domain that it mentions outside any inline reduction."""
        nodes = walk(self.nodes, skip=INLINE_REDUCTIONS)
        return next((n.attr.split(".")[0] for n in nodes if n.op == "var" and "." in n.attr), None)


class Func(NamedTuple):
    name: str
    dims: tuple
    definitions: tuple  # the pure one, then the updates

    @property
    def types(self):
        return [value.type for value in self.definitions[0].values]


class Input(NamedTuple):
    name: str
    type: str
    dims: tuple
    boundary: str | None = None  # without one, the buffer is exactly as large as what is read
    exterior: Node | None = None


class Param(NamedTuple):
    name: str
    type: str
    range: tuple | None = None


class Shape(NamedTuple):
    """One run of a compiled pipeline. Boxes map a dimension's name to (min, extent)."""

    output: dict
    image: dict  # for the inputs behind a boundary condition
    seed: int  # of the input data and the Params


class Case(NamedTuple):
    funcs: tuple  # producers first
    outputs: tuple
    inputs: tuple
    params: tuple
    domains: tuple
    strict: bool  # without strict_float, only float arithmetic that is exact is valid
    shapes: tuple = ()
    layouts: tuple = ()  # (buffer name, layout); the others are dense
    schedule: tuple = ()  # lines of source
    target: str = "host"
    compiler: str = "gcc"

    def domain(self, name):
        return next(d for d in self.domains if d.name == name)

    def nodes_of(self, definition):
        """Every node that a definition evaluates, with those of its Domains."""
        nodes = list(walk(definition.nodes))
        names = [n.attr[0] for n in nodes if n.op in INLINE_REDUCTIONS] + [definition.domain_name]
        for domain in map(self.domain, filter(None, names)):
            nodes += walk([*domain.where, *(bound for pair in domain.ranges for bound in pair)])
        return nodes


def const(t, value):
    return Node("const", t, attr=value)


def integer(value):
    return const("i32", value)


def var(name):
    return Node("var", "i32", attr=name)


def param(spec):
    return Node("param", spec.type, attr=spec.name)


def apply(op, *args):
    """An operation with the type of its first operand, which Python numbers among the others take too."""
    t = args[0].type
    return Node(op, t, tuple(a if isinstance(a, Node) else const(t, a) for a in args))


def cast(t, node):
    return node if node.type == t else Node("cast", t, (node,))


def walk(nodes, skip=()):
    for node in nodes:
        if node.op not in skip:
            yield node
            yield from walk(node.args, skip)


def words(text):
    return set(re.findall(r"\w+", text))


def pruned(case):
    """The case without whatever its outputs do not use, nor the directives that mention that."""
    used = set(case.outputs)
    for func in reversed(case.funcs):
        for definition in func.definitions if func.name in used else ():
            used.add(definition.domain_name)
            for node in case.nodes_of(definition):
                if node.op == "load" or node.op in INLINE_REDUCTIONS:
                    used.add(node.attr[0])
                elif node.op == "param":
                    used.add(node.attr)
    gone = {item.name for item in case.funcs + case.inputs + case.domains} - used
    gone |= {f"{name}_image" for name in gone}
    schedule = tuple(line for line in case.schedule if not words(line) & gone)
    used |= words(" ".join(schedule))
    kept = {
        field: tuple(item for item in getattr(case, field) if item.name in used)
        for field in ("funcs", "inputs", "params", "domains")
    }
    layouts = tuple(pair for pair in case.layouts if pair[0] in used)
    return case._replace(schedule=schedule, layouts=layouts, **kept)
