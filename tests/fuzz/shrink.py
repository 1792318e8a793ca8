"""Greedy shrinking: take any smaller valid case that fails in the same way, until none does."""

import time

from . import scalars
from .case import INLINE_REDUCTIONS, Invalid, cast, const, pruned, walk, words
from .evaluate import expected_run


def shrink(case, failure, check, seconds=120):
    """The smallest case found, and its failure. `check(case, runs)` gives a Failure or None."""
    deadline = time.monotonic() + seconds
    tried = set()

    def attempt(candidate):
        if repr(candidate) in tried or candidate == case:
            return None
        tried.add(repr(candidate))
        try:
            found = check(candidate, runs_of(candidate))
        except Invalid:
            return None
        return found if found and found.signature == failure.signature else None

    before = None
    while before != case:
        before = case
        for step in (
            _fewer_shapes,
            _fewer_directives,
            _fewer_definitions,
            _simpler_nodes,
            _plainer,
            _smaller,
        ):
            position = 0  # after a success, carry on from the same place in the new list
            while position < len(candidates := list(step(case))) and time.monotonic() < deadline:
                for candidate in map(pruned, candidates[position:]):
                    if time.monotonic() < deadline and (found := attempt(candidate)):
                        case, failure = candidate, found
                        break
                    position += 1
    return case, failure


def runs_of(case):
    return [expected_run(case, shape) for shape in case.shapes]


def _without(items, at):
    return items[:at] + items[at + 1 :]


def _with(items, at, item):
    return (*items[:at], item, *items[at + 1 :])


def _fewer_shapes(case):
    for shape in case.shapes:
        yield case._replace(shapes=(shape,))


def _fewer_directives(case):
    lines = case.schedule
    yield case._replace(schedule=())
    for name in dict.fromkeys(line.replace(".", " ").split()[0] for line in lines):
        yield case._replace(schedule=tuple(line for line in lines if name not in words(line)))
    for at in reversed(range(len(lines))):
        yield case._replace(schedule=_without(lines, at))
    for at, line in enumerate(lines):
        if ", hl.TailStrategy" in line:
            yield case._replace(schedule=_with(lines, at, line.partition(", hl.TailStrategy")[0] + ")"))


def _fewer_definitions(case):
    for at, func in enumerate(case.funcs):
        if case.outputs != (func.name,):
            placing = tuple(f"{func.name}.{verb}" for verb in ("compute_", "store_", "hoist_", "fold_"))
            schedule = tuple(line for line in case.schedule if not line.startswith(placing))
            yield case._replace(outputs=(func.name,), schedule=schedule)
        for i in range(1, len(func.definitions)):
            last = f"{func.name}.update({len(func.definitions) - 2})"
            schedule = tuple(line for line in case.schedule if last not in line)
            shorter = func._replace(definitions=_without(func.definitions, i))
            yield case._replace(funcs=_with(case.funcs, at, shorter), schedule=schedule)
    for at, domain in enumerate(case.domains):
        if domain.where:
            yield case._replace(domains=_with(case.domains, at, domain._replace(where=())))


def _variants(node, own):
    """Smaller expressions of the same type. Loads from the Func `own` keep their indices, as they must."""
    t = node.type
    if node.op == "const":
        return
    yield const(t, 1.0 if t in scalars.FLOATS else 1)
    if node.op == "load" and node.attr[0] == own:
        return
    if node.op not in INLINE_REDUCTIONS:  # its body means nothing outside it
        yield from (arg for arg in node.args if arg.type == t)
        loads = [n for n in walk(node.args, skip=INLINE_REDUCTIONS) if n.op == "load"]
        yield from (cast(t, load) for load in loads[:2] if cast(t, load) != node)
    for at, arg in enumerate(node.args):
        for variant in _variants(arg, own):
            yield node._replace(args=_with(node.args, at, variant))


def _simpler_nodes(case):
    for at, func in reversed(list(enumerate(case.funcs))):
        for i, definition in enumerate(func.definitions):
            for j, value in enumerate(definition.values):
                for variant in _variants(value, func.name):
                    simpler = definition._replace(values=_with(definition.values, j, variant))
                    changed = func._replace(definitions=_with(func.definitions, i, simpler))
                    yield case._replace(funcs=_with(case.funcs, at, changed))


def _plainer(case):
    for at in range(len(case.layouts)):
        yield case._replace(layouts=_without(case.layouts, at))
    for at, spec in enumerate(case.inputs):
        if spec.boundary:
            yield case._replace(inputs=_with(case.inputs, at, spec._replace(boundary=None, exterior=None)))
    yield case._replace(target="x86-64-linux")


def _smaller(case):
    for at, shape in enumerate(case.shapes):
        shapes = [shape._replace(image=shape.output)]
        for dim, (low, extent) in shape.output.items():
            extents = {1, extent // 2, extent * 3 // 4, extent - 1} - {0, extent}
            for span in [(low, smaller) for smaller in sorted(extents)] + [(0, extent)]:
                output = shape.output | {dim: span}
                shapes.append(shape._replace(output=output, image=shape.image | {dim: span}))
                shapes.append(shape._replace(output=output))
        for smaller in shapes:
            if smaller.image == smaller.output or shape.image != shape.output:
                yield case._replace(shapes=_with(case.shapes, at, smaller))
