"""The box of each Func and Input that a run reads, by the plainest interval arithmetic.

A compiler may need less than this, and must not need more. Intervals are inclusive (low, high) pairs.
"""

import math

from . import scalars
from .case import Invalid

MAX_POINTS = 40_000


def interval(node, scope):
    """`scope` holds the interval of every Var and Param."""
    if node.op == "const":
        return node.attr, node.attr
    if node.op in ("var", "param"):
        return scope[node.attr]
    whole = scalars.limits(node.type)
    if node.op not in ("add", "sub", "mul", "div", "mod", "min", "max", "clamp", "cast", "floor"):
        return whole
    args = [interval(arg, scope) for arg in node.args]
    if node.op == "clamp":
        low, high = (max(min(a, top), bottom) for a, bottom, top in zip(*args, strict=True))
    elif node.op in ("min", "max"):
        low, high = map(min if node.op == "min" else max, *args)
    elif not all(math.isfinite(end) for arg in args for end in arg):
        return whole
    elif node.op == "cast":
        low, high = map(float if node.type in scalars.FLOATS else int, args[0])
    elif node.op == "floor":
        low, high = map(math.floor, args[0])
    elif node.op in ("div", "mod"):
        divisor = args[1][0]
        if node.args[1].op != "const" or divisor <= 0 or node.type in scalars.FLOATS:
            return whole
        low, high = (0, divisor - 1) if node.op == "mod" else (end // divisor for end in args[0])
    else:
        corners = [{"add": a + b, "sub": a - b, "mul": a * b}[node.op] for a in args[0] for b in args[1]]
        low, high = min(corners), max(corners)
    return (low, high) if whole[0] <= low and high <= whole[1] else whole


def volume(box):
    return math.prod(extent for _, extent in box)


def needed(case, output, params):
    """A list of (min, extent) for each name, given the outputs' box and the Params' values."""
    scope = {name: (value, value) for name, value in params.items()}
    for domain in case.domains:
        for name, (low, extent) in zip(domain.vars, domain.ranges, strict=True):
            start = interval(low, scope)[0]
            scope[name] = start, start + max(interval(extent, scope)[0], 1) - 1
    spans = {
        func.name: [(output[d][0], sum(output[d]) - 1) for d in func.dims]
        for func in case.funcs
        if func.name in case.outputs
    }

    def touch(name, indices):
        new = [interval(index, scope) for index in indices]
        pairs = zip(spans.get(name, new), new, strict=True)
        spans[name] = [(min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs]

    for func in reversed(case.funcs):
        loads = [n for d in func.definitions for n in case.nodes_of(d) if n.op == "load"]
        own = [d.indices for d in func.definitions] + [n.args for n in loads if n.attr[0] == func.name]
        required = spans[func.name]
        scope.update(zip(func.dims, required, strict=True))
        for indices in own:
            touch(func.name, indices)
        if func.name in case.outputs and spans[func.name] != required:
            raise Invalid("an update leaves its output buffer")
        scope.update(zip(func.dims, spans[func.name], strict=True))
        for load in loads:
            touch(load.attr[0], load.args)
    boxes = {name: [(low, high - low + 1) for low, high in span] for name, span in spans.items()}
    if any(volume(box) > MAX_POINTS for box in boxes.values()):
        raise Invalid("too large")
    return boxes
