"""Random legal schedules: where each Func is computed and stored, consumers first."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from . import data, regions
from .case import INLINE_REDUCTIONS, Invalid, var, walk
from .loop_nests import Loop, LoopScheduler, Stage

# Limits that keep a case quick to compile and to run.
MAX_BODY = 1200  # nodes in a stage, once inlined and unrolled
MAX_REPEATS = 1500  # times that a Func is computed for each output element


class Level(NamedTuple):
    func: str
    loop: str
    axis: str
    kind: str
    gpu: str  # as a Loop's, or "either" where stages differ

    def __str__(self):
        return f"{self.func}, {self.loop}"


@dataclass(eq=False)
class Unit:
    """A Func as scheduling sees it: one of the algorithm's, a boundary condition, or one made here."""

    name: str
    dims: tuple
    stages: list
    footprint: int  # roughly how many of its elements one output element needs
    site: tuple | None = None  # the Levels around it, outermost first; None if it is inlined
    is_bounded: bool = False  # by a `bound` directive
    is_plain: bool = True  # nothing about it stands in the way of compute_with
    repeats: int = 1
    copies: int = 1  # of its body in the code
    lines: list = field(default_factory=list)


def random_schedule(dice, case):
    return tuple(Scheduler(dice, case).run())


def root_schedule(case):
    """The plainest schedule that cannot blow up."""
    return tuple(f"{func.name}.compute_root()" for func in case.funcs if func.name not in case.outputs)


def with_automatic_schedule(case, target):
    """For other sizes than those that it runs at. One case in four keeps its own schedule as well."""
    dice = random.Random(repr(case.funcs))
    rank = len(next(func for func in case.funcs if func.name == case.outputs[0]).dims)
    sizes = dice.choice([None, *([dice.choice([3, 20, 70, 2000]) for _ in range(rank)] for _ in range(2))])
    options = f"{target!r}, threads={dice.choice([1, 2, 8])}, sizes={sizes}"
    line = f"hl.Pipeline([{', '.join(case.outputs)}]).auto_schedule({options})"
    return case._replace(schedule=(*(case.schedule if dice.random() < 0.25 else ()), line))


def _pure_stage(name, dims, calls, size):
    return Stage(name, [Loop(d, d) for d in dims], calls, size)


def _stages(case, func):
    for i, definition in enumerate(func.definitions):
        nodes = case.nodes_of(definition)
        calls = Counter(n.attr[0] for n in nodes if n.op == "load" and n.attr[0] != func.name)
        loops = [Loop(d, d) for d, at in zip(func.dims, definition.indices, strict=True) if at == var(d)]
        if definition.domain_name:
            domain = case.domain(definition.domain_name)
            extents = [extent.attr if extent.op == "const" else None for _, extent in domain.ranges]
            loops[:0] = [Loop(v, "r", extent) for v, extent in zip(domain.vars, extents, strict=True)]
        handle = f"{func.name}.update({i - 1})" if i else func.name
        reorderable = definition.domain_name and len(definition.values) == 1
        yield Stage(handle, loops, calls, len(nodes), i > 0, definition.freedom if reorderable else "ordered")


def _shared(paths):
    """The Levels that all these paths start with."""
    levels = []
    for group in zip(*paths, strict=False):
        if len({(level.func, level.loop) for level in group}) > 1:
            break
        levels.append(next((level for level in group if level.kind == "parallel"), group[0]))
        if len({level.gpu for level in group}) > 1:
            levels[-1] = levels[-1]._replace(gpu="either")
    return tuple(levels)


class Scheduler:
    def __init__(self, dice, case):
        self.dice, self.case = dice, case
        self.numbers = itertools.count()
        self.sliding = dice.chance(0.3)  # favour chains of line buffers
        self.funcs = {func.name: func for func in case.funcs}
        self.lines = []
        footprints = self.footprints()
        self.units = [Unit(s.name, (), [Stage(s.name, [], {}, 8)], 50) for s in case.inputs if s.boundary]
        self.units += [Unit(f.name, f.dims, list(_stages(case, f)), footprints[f.name]) for f in case.funcs]

    def footprints(self):
        shape = self.case.shapes[-1]
        point = {d: (low, 1) for d, (low, _) in shape.output.items()}
        try:
            boxes = regions.needed(self.case, point, data.param_values(self.case, shape))
        except Invalid:
            return dict.fromkeys(self.funcs, MAX_REPEATS)
        return {name: regions.volume(box) for name, box in boxes.items()}

    def run(self):
        dice = self.dice
        for unit in list(self.units):
            for stage in unit.stages:
                if stage.freedom == "associative" and dice.chance(0.35):
                    self.rfactor(unit, stage)
        if dice.chance(0.35):
            self.wrap()
        for unit in reversed(self.units):
            self.schedule(unit)
        for unit in reversed(self.units):
            if unit.site is not None and dice.chance(0.08):
                self.prefetch(unit)
            self.lines += [f"{s.handle}.{directive}" for s in unit.stages for directive in s.directives]
            self.lines += unit.lines
        return self.lines

    def unit(self, name):
        return next((unit for unit in self.units if unit.name == name), None)

    def uses(self, unit):
        return [(user, stage) for user in self.units for stage in user.stages if unit.name in stage.calls]

    def upstream(self, unit):
        """The names of the unit and of all that it reads, however indirectly."""
        names = {unit.name}
        for other in reversed(self.units):
            if other.name in names:
                names.update(name for stage in other.stages for name in stage.calls)
        return names

    def may_enlarge(self, unit):
        """Computing more of it reads no more of any input that is sized exactly."""
        names = self.upstream(unit)
        exact = {spec.name for spec in self.case.inputs if not spec.boundary} & names
        nodes = [n for f in self.case.funcs for d in f.definitions for n in self.case.nodes_of(d)]
        indices = [index for n in nodes if n.op == "load" and n.attr[0] in exact for index in n.args]
        return not any(n.op == "var" and "." not in n.attr for n in walk(indices, skip=("load",)))

    def rfactor(self, unit, stage):
        dice, number = self.dice, next(self.numbers)
        name, u = f"{unit.name}_part{number}", f"u{number}"
        kept = dice.choice([loop for loop in stage.loops if loop.reduces])
        if dice.chance(0.6):
            factor = dice.choice((2, 3, 4, 8))
            outer, inner = LoopScheduler(dice, self.numbers, stage, 1, False).divide(kept, factor)
            self.lines.append(f"{stage.handle}.split({kept.name}, {outer.name}, {inner.name}, {factor})")
            kept = dice.choice((outer, inner))
        self.lines.append(f"{name} = {stage.handle}.rfactor({kept.name}, {u})")
        rest = [replace(loop) for loop in stage.loops if loop is not kept] + [Loop(u, "u")]
        pure = _pure_stage(name, unit.dims, {}, 1)
        pure.loops.append(Loop(u, "u"))
        partial = Stage(f"{name}.update(0)", rest, stage.calls, stage.size, is_update=True)
        stage.loops = [kept, *(Loop(d, d) for d in unit.dims)]
        stage.calls, stage.size, stage.freedom = {name: 1}, 4, "ordered"
        # Say the order outright rather than depend on where rfactor puts the new loops.
        for each in (partial, stage):
            if len(each.loops) > 1:
                self.lines.append(f"{each.handle}.reorder({', '.join(loop.name for loop in each.loops)})")
        made = Unit(name, (*unit.dims, u), [pure, partial], unit.footprint * 8)
        self.units.insert(self.units.index(unit), made)

    def wrap(self):
        """Put an `in_` wrapper or a clone between a Func and its consumers."""
        dice = self.dice
        unit = dice.choice(self.units)
        uses = self.uses(unit)
        users = list(dict.fromkeys(user for user, _ in uses))
        if unit.name not in self.funcs or not users or not all(map(self.reads_directly, users)):
            return
        name, user = f"{unit.name}_copy", dice.choice(users)
        stage = _pure_stage(name, unit.dims, {unit.name: 1}, 4)
        if len(users) > 1 and len(unit.stages) == 1 and self.reads_directly(unit) and dice.chance(0.6):
            call = f"clone_in({user.name})"
            stage.calls, stage.size = Counter(unit.stages[0].calls), unit.stages[0].size
        elif dice.chance(0.6):
            call = f"in_({user.name})"
        else:
            call, user = "in_()", None
        self.lines.append(f"{name} = {unit.name}.{call}")
        for each, using in uses:
            if user in (None, each):
                using.calls[name] = using.calls.pop(unit.name)
        self.units.insert(self.units.index(unit) + 1, Unit(name, unit.dims, [stage], unit.footprint))

    def reads_directly(self, unit):
        """Its loads are its own, not those of a Func that an inline reduction or rfactor made."""
        func = self.funcs.get(unit.name)
        return func and not any(n.op in INLINE_REDUCTIONS for n in walk(func.definitions[0].values))

    def paths(self, unit):
        """For each place that reads the unit, the Levels around it at which it could be computed."""
        for user, stage in self.uses(unit):
            if user.site is None:
                yield _shared(list(self.paths(user)))
                continue
            outside = itertools.takewhile(lambda loop: loop.kind != "vectorize", reversed(stage.loops))
            levels = [
                Level(user.name, loop.name, loop.axis, loop.kind, loop.gpu) for loop in outside if stage.hosts
            ]
            # A loop with no name ends the path: nothing further in is known to be shared.
            yield user.site + tuple(itertools.takewhile(lambda level: level.loop, levels))

    def schedule(self, unit):
        if unit.name in self.case.outputs:
            unit.site = ()
            self.bound_channels(unit)
        else:
            self.place(unit)
        if unit.site is None or self.fuse_with_sibling(unit):
            return
        may_enlarge = self.may_enlarge(unit) and not unit.is_bounded
        for stage in unit.stages:
            if not stage.directives and self.dice.chance(0.85):
                room = MAX_BODY // (3 * stage.size * unit.copies)
                self.loop_scheduler(unit, stage, room, may_enlarge).run(self.sliding)
            self.specialize(unit, stage)
        if unit.name not in self.case.outputs:
            self.arrange_storage(unit, may_enlarge)

    def loop_scheduler(self, unit, *args):
        return LoopScheduler(self.dice, self.numbers, *args)

    def bound_channels(self, unit):
        channels = {shape.output["c"] for shape in self.case.shapes}
        if "c" not in unit.dims or len(channels) > 1 or self.dice.chance(0.3):
            return
        ((low, extent),) = channels
        self.lines.append(f"{unit.name}.bound(c, {low}, {extent})")
        unit.is_bounded, unit.is_plain = True, False
        stage = unit.stages[0]
        loop = stage.loops[unit.dims.index("c")]
        loop.extent = extent
        if self.dice.chance(0.7):
            stage.loops.insert(0, stage.loops.pop(stage.loops.index(loop)))
            if len(stage.loops) > 1:
                stage.directives.append(f"reorder({', '.join(each.name for each in stage.loops)})")
            stage.directives.append("unroll(c)")
            loop.kind = "unroll"
            scheduler = self.loop_scheduler(unit, stage, 1, False)
            scheduler.vectorize()
            if self.dice.chance(0.3):
                scheduler.parallel()

    def place(self, unit):
        dice, uses = self.dice, self.uses(unit)
        size = sum(stage.size for stage in unit.stages)
        copies = sum(stage.calls[unit.name] * user.copies * _unrolled(stage.loops) for user, stage in uses)
        repeats = sum(stage.calls[unit.name] * user.repeats * _trips(stage) for user, stage in uses)
        inline = 0.15 if len(unit.stages) > 1 or self.sliding else 0.35
        inline = 0.8 if any(spec.name == unit.name for spec in self.case.inputs) else inline
        if copies * size <= MAX_BODY and repeats <= MAX_REPEATS and dice.chance(inline):
            unit.copies, unit.repeats = copies, repeats
            return
        path = _shared(list(self.paths(unit)))
        depth = dice.randint(0, len(path))
        rows = [i + 1 for i, level in enumerate(path) if level.axis == "y"]
        if self.sliding and path and dice.chance(0.85):
            depth = rows[-1] if rows and dice.chance(0.75) else len(path)
        unit.repeats = self.unit(path[depth - 1].func).repeats * unit.footprint if depth else 1
        unit.copies = 4 ** sum(level.kind == "unroll" for level in path[:depth])
        if unit.repeats > MAX_REPEATS or unit.copies * size > MAX_BODY:
            depth, unit.repeats, unit.copies = 0, 1, 1
        unit.site = path[:depth]
        unit.lines.append(f"{unit.name}.{_at('compute', unit.site)}")
        if depth and dice.chance(0.85 if self.sliding else 0.45):
            self.place_storage(unit)

    def place_storage(self, unit):
        dice, site = self.dice, unit.site
        inside_parallel = max((i + 1 for i, level in enumerate(site) if level.kind == "parallel"), default=0)
        hoists = dice.chance(0.2)
        # Storage outside a parallel loop is legal here, though not in Halide: nothing slides across it.
        depth = dice.randint(inside_parallel if hoists or dice.chance(0.9) else 0, len(site))
        unit.is_plain = False
        if not hoists or dice.chance(0.4):
            unit.lines.append(f"{unit.name}.{_at('store', site[:depth])}")
            if depth == len(site) - 1 and not hoists and dice.chance(0.7):
                self.fold(unit)
        if hoists:
            outer = site[: dice.randint(inside_parallel, depth)]
            call = f"hoist_storage({outer[-1]})" if outer else "hoist_storage_root()"
            unit.lines.append(f"{unit.name}.{call}")

    def fold(self, unit):
        """Fold explicitly where the window plainly moves one row at a time and its height is known."""
        level, uses = unit.site[-1], self.uses(unit)
        user, stage = uses[0]
        simple = len(uses) == len(unit.stages) == len(user.stages) == 1 and user.name == level.func
        if not (simple and level.kind == "serial" and level.loop in unit.dims and user.name in self.funcs):
            return
        if not any(loop.name == level.loop and loop.is_whole for loop in stage.loops):
            return
        if any(directive.startswith("specialize") for directive in stage.directives):
            return  # The specialization may split the loop, and so step several rows at a time.
        nodes = walk(self.funcs[user.name].definitions[0].values)
        axis = unit.dims.index(level.loop)
        offsets = [
            _offset(n.args[axis], level.loop) for n in nodes if n.op == "load" and n.attr[0] == unit.name
        ]
        if not offsets or None in offsets:
            return
        factor = max(offsets) - min(offsets) + 1 + self.dice.choice((0, 0, 1, 3))
        unit.lines.append(f"{unit.name}.fold_storage({level.loop}, {factor})")
        # Hide the folded dimension from later directives: a split or an alignment could overrun the fold.
        unit.stages[0].loops = [loop for loop in unit.stages[0].loops if loop.name != level.loop]
        unit.stages[0].hosts = False
        unit.dims = tuple(d for d in unit.dims if d != level.loop)

    def arrange_storage(self, unit, may_enlarge):
        dice, dims, name = self.dice, unit.dims, unit.name
        if len(dims) > 1 and dice.chance(0.15):
            unit.lines.append(f"{name}.reorder_storage({', '.join(dice.sample(dims, len(dims)))})")
        if dims and dice.chance(0.1):
            unit.lines.append(f"{name}.align_storage({dice.choice(dims)}, {dice.choice((2, 3, 8, 16))})")
        if dims and may_enlarge and dice.chance(0.15):
            modulus = dice.choice((2, 3, 4, 8))
            unit.lines.append(
                f"{name}.align_bounds({dice.choice(dims)}, {modulus}, {dice.randrange(modulus)})"
            )
            unit.is_plain = False
        if dice.chance(0.06):
            unit.lines.append(f"{name}.store_in(hl.MemoryType.{dice.choice(('Stack', 'Heap'))})")

    def specialize(self, unit, stage):
        dice = self.dice
        if not dice.chance(0.08):
            return
        flags = [spec.name for spec in self.case.params if spec.type == "bool"]
        counts = [f"{spec.name} == {spec.range[0] + 1}" for spec in self.case.params if spec.range]
        directive = f"specialize({dice.choice([*flags, *counts, 'width >= 16', 'left % 2 == 0'])})"
        innermost = stage.loops[0] if stage.loops else None
        if innermost and innermost.name and innermost.kind == "serial" and not innermost.reduces:
            method = "unroll" if stage.has("vectorize") or dice.chance(0.3) else "vectorize"
            if stage.hosts:
                directive += f".{method}({innermost.name}, {2 if method == 'unroll' else 8})"
        stage.directives.append(directive)
        unit.is_plain = False

    def fuse_with_sibling(self, unit):
        """Give the unit the loops of an independent Func at the same site, and compute the two together."""
        if not unit.is_plain or len(unit.stages) > 1:
            return False
        stage = unit.stages[0]
        for other in self.units[self.units.index(unit) + 1 :]:
            twin = other.stages[0]
            alike = (
                other.is_plain
                and len(other.stages) == 1
                and (other.site, other.dims) == (unit.site, unit.dims)
            )
            if not alike or twin.enlarges or unit.name in self.upstream(other) or self.dice.chance(0.4):
                continue
            outside = itertools.takewhile(lambda loop: loop.kind != "vectorize", reversed(twin.loops))
            names = [loop.name for loop in itertools.takewhile(lambda loop: loop.name, outside)]
            if not names or any("compute_with" in line for each in self.units for line in each.lines):
                continue
            stage.directives, stage.hosts = list(twin.directives), False
            stage.loops = [replace(loop) for loop in twin.loops]
            unit.lines.append(f"{unit.name}.compute_with({other.name}, {self.dice.choice(names)})")
            return True
        return False

    def prefetch(self, unit):
        stage = self.dice.choice(unit.stages)
        roots = {each.name for each in self.units if each.site == ()}
        roots |= {spec.name for spec in self.case.inputs if not spec.boundary and spec.dims}
        sources = sorted(roots & set(stage.calls))
        loops = [loop.name for loop in stage.loops if loop.name and loop.kind == "serial"]
        if sources and loops:
            loop = self.dice.choice(loops)
            stage.directives.append(f"prefetch({self.dice.choice(sources)}, {loop}, {loop}, 2)")


def _at(verb, site):
    return f"{verb}_at({site[-1]})" if site else f"{verb}_root()"


def _unrolled(loops):
    return max([1, *(loop.extent for loop in loops if loop.kind == "unroll")])


def _trips(stage):
    return 10 if any(loop.reduces for loop in stage.loops) else 1


def _offset(index, name):
    """k if the index is the Var plus a constant k, else None."""
    if index.op in ("add", "sub") and index.args[1].op == "const":
        rest = _offset(index.args[0], name)
        return None if rest is None else rest + index.args[1].attr * (1 if index.op == "add" else -1)
    return 0 if index == var(name) else None
