"""`rfactor`: splits an associative reduction into partial results and a merge of them."""

from dataclasses import replace

from ..errors import HalideError
from ..ir import build, op
from ..ir.node import Node, Variable
from ..ir.traverse import substitution
from ..ir.types import I32
from .directives import StageEditor
from .function import Definition, Function, ReductionDomain
from .schedule import Axis, Fuse, Loop, Split, StageSchedule
from .ties import NOWHERE, is_winner


def _const(value: int) -> Node:
    return build.const(I32, value)


def _reduction_ranges(definition: Definition, domain: ReductionDomain) -> dict[Axis, tuple[Node, Node]]:
    """The min and extent of each reduction axis."""
    schedule = definition.schedule
    ranges = {schedule.roots[v]: bounds for v, bounds in zip(domain.variables, domain.ranges, strict=True)}
    for step in schedule.transforms:
        if isinstance(step, Split) and step.old in ranges:
            last = build.div(build.sub(ranges[step.old][1], _const(1)), step.factor)
            ranges[step.outer] = _const(0), build.add(last, _const(1))
            ranges[step.inner] = _const(0), step.factor
        elif isinstance(step, Fuse) and step.fused.digits:
            if step.inner not in ranges or step.outer not in ranges:
                raise HalideError(
                    "rfactor cannot follow a fuse of a Var with an RVar.", "fuse them afterwards."
                )
            inner, outer = (
                build.binary(op.MAX, ranges[axis][1], _const(0)) for axis in (step.inner, step.outer)
            )
            ranges[step.fused] = _const(0), build.mul(inner, outer)
    return ranges


def _original_values(
    schedule: StageSchedule, ranges: dict[Axis, tuple[Node, Node]], leaves: dict[Axis, Node]
) -> tuple[dict[Variable, Node], list[Node]]:
    """Each RVar of the definition in terms of the loops, and the conditions that keep it in range."""
    values, guards = dict(leaves), []
    for step in schedule.transforms[::-1]:
        if isinstance(step, Split) and step.old in ranges:
            least, extent = ranges[step.old]
            offset = build.add(build.mul(values[step.outer], step.factor), values[step.inner])
            values[step.old] = build.add(offset, least)
            guards.append(build.lt(offset, extent))
        elif isinstance(step, Fuse) and step.fused in ranges:
            least, extent = ranges[step.inner]
            values[step.inner] = build.add(build.binary(op.MOD, values[step.fused], extent), least)
            values[step.outer] = build.add(build.div(values[step.fused], extent), ranges[step.outer][0])
    return {v: values[axis] for v, axis in schedule.roots.items() if axis in ranges}, guards


def _inherit(new: Definition, old: StageSchedule, renamed: dict[Axis, tuple[Variable, Variable]]) -> None:
    """Keeps the old loops' order and kinds. `renamed` gives a reduction loop's new root, and its name."""
    schedule = new.schedule
    schedule.device, schedule.device_at = old.device, old.device_at
    schedule.roots |= {v: axis for v, axis in old.roots.items() if not axis.digits and v in schedule.roots}
    kept = set(schedule.roots.values())
    for step in old.transforms:
        if (step.old if isinstance(step, Split) else step.inner) in kept:
            schedule.transforms.append(step)
            kept |= {step.outer, step.inner} if isinstance(step, Split) else {step.fused}
    loops: list[Loop] = []
    for loop in old.loops:
        if loop.axis in renamed:
            root, name = renamed[loop.axis]
            loops.append(replace(loop, axis=schedule.roots[root], variable=name, label=name.name))
        elif loop.axis in kept:
            loops.append(loop)
    used = {root for loop in loops for root in loop.axis.roots}
    schedule.loops = loops + [loop for loop in schedule.loops if loop.variable not in used]


def rfactor(editor: StageEditor, preserved: list[tuple[Variable, Variable]]) -> Function:
    function, definition, name = editor.function, editor.definition, editor.name
    domain, old = definition.domain, definition.schedule
    if domain is None:
        raise HalideError(f"rfactor: {name} is not a reduction.", "call it on an update that uses an RDom.")
    monoid = editor.monoid()
    if monoid is None:
        raise HalideError(
            f"rfactor: {name} cannot be proved associative.",
            f"write it as the old value of {function.name} combined with a new one by +, *, min, max, "
            "a bitwise operator or an argmax-like select.",
        )
    chosen = {old.loops[editor.position(r, "rfactor")].axis: v for r, v in preserved}
    for r, variable in preserved:
        if not old.loops[editor.position(r, "rfactor")].axis.digits:
            raise HalideError(
                f"rfactor: {r.name} is not a reduction variable of {name}.", "pair an RVar with a new Var."
            )
        if variable.source or variable in function.args or old.find(variable) is not None:
            raise HalideError(f"rfactor: {variable.name} is not a new Var for {name}.", "use a new Var.")
    if len(chosen) < len(preserved) or len(set(chosen.values())) < len(chosen):
        raise HalideError(f"rfactor: a variable is named twice for {name}.", "name each once.")
    reducing = sorted((loop for loop in old.loops if loop.axis.digits), key=lambda loop: loop.axis.digits)
    kept = [loop.axis in chosen for loop in reducing]
    contests = monoid.contests if kept != sorted(kept) else ()
    if len(contests) > 1:
        raise HalideError(
            f"rfactor: the result of {name} depends on the order of its terms, which this would change.",
            "keep only its outermost reduction variables.",
        )

    ranges = _reduction_ranges(definition, domain)
    partial, merge = ReductionDomain(domain.name, frozen=True), ReductionDomain(domain.name, frozen=True)
    leaves = {
        loop.axis: (merge if loop.axis in chosen else partial).add(loop.variable.name, *ranges[loop.axis])
        for loop in reducing
    }
    values, guards = _original_values(old, ranges, {**leaves, **chosen})
    for axis, variable in chosen.items():
        least, extent = ranges[axis]
        guards += [build.le(least, variable), build.lt(variable, build.add(least, extent))]
    bind = substitution(values)

    extra = tuple(chosen.values())
    intermediate = Function(f"{function.name}_intm", args=(*function.args, *extra), frozen=True)
    places = [values[variable] for variable in domain.variables] if contests else []
    intermediate.declare((*(function.dtypes or ()), *[I32] * len(places)), len(intermediate.args))
    site = (*map(bind, definition.args), *extra)
    state = [intermediate.call(site, i) for i in range(len(definition.values))]
    step = monoid.binding(state, [bind(value) for value in monoid.incoming])
    found_at = [
        build.select(step(contests[0].replaces), place, intermediate.call(site, len(state) + i))
        for i, place in enumerate(places)
    ]
    accumulate = Definition(
        site,
        (*map(step, monoid.combined), *found_at),
        partial if partial.variables else None,
        build.all_of((*guards, bind(definition.predicate))),
    )
    names = {loop.axis: loop.variable for loop in reducing}
    _inherit(accumulate, old, {a: (chosen[a],) * 2 if a in chosen else (leaves[a], names[a]) for a in names})
    intermediate.stages = [
        Definition(intermediate.args, (*monoid.identities, *[NOWHERE] * len(places))),
        accumulate,
    ]

    # The merge is pure in every dimension, as all the bins of a histogram are merged.
    args: tuple[Node, ...] = function.args
    partials = [
        intermediate.call((*args, *(leaves[a] for a in chosen)), i) for i in range(len(intermediate.outputs))
    ]
    totals = [function.call(args, i) for i in range(len(state))]
    results = list(monoid.combine(totals, partials[: len(state)]))
    for contest in contests:
        wins = is_winner(
            contest, function, editor.stage, merge, [partials[contest.key], *partials[len(state) :]]
        )
        for i in contest.elements:
            results[i] = build.select(wins, results[i], totals[i])
    merged = Definition(args, tuple(results), merge if merge.variables else None)
    _inherit(merged, old, {axis: (leaves[axis], names[axis]) for axis in chosen})
    merged.schedule.loops = [
        loop.made_serial() if loop.axis.digits and not old.atomic else loop for loop in merged.schedule.loops
    ]
    merged.schedule.atomic, accumulate.schedule.atomic = old.atomic, old.atomic
    definition.args, definition.values, definition.domain = merged.args, merged.values, merged.domain
    definition.predicate, definition.schedule = merged.predicate, merged.schedule
    if chosen:
        editor.note_reassociation()
    return intermediate
