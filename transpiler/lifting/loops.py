"""Runs loops symbolically: a short one is written out, and any other runs once for a counter.

A first run finds the variables that step. A second has those in terms of the counter, and finds the stores.
A variable whose `owner` is set stands for what an iteration starts with.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from pycparser import c_ast  # type: ignore[import-untyped]

from ..ir import build, op
from ..ir.node import Node, Variable, make
from ..ir.traverse import find, substitute
from ..ir.types import I32, I64
from .arithmetic import added_to, promoted
from .model import Loop, Obligation, Reduction, Unliftable, has_data, is_invariant
from .polynomial import Polynomial
from .statements import Statements
from .syntax import assigned_in, descendants, names_in, position
from .types import Address, Cell, Name, Pointer, Scalar, Unknown, Value, innermost

LIMIT = 1 << 27  # of any counter
_MOST_TRIPS, _MOST_STORING_TRIPS, _MOST_WRITTEN_OUT, _MOST_DEPTH = 32, 4, 256, 8


class _NotShort(Exception):
    pass


class _Parts(NamedTuple):
    test: Any
    body: Any
    step: Any
    tests_last: bool


def _number_in(value: Value) -> Node | None:
    return value.offset if isinstance(value, Address) else value if isinstance(value, Node) else None


def _with_number(value: Value, node: Node) -> Value:
    return value._replace(offset=node) if isinstance(value, Address) else node


def _carried(name: Name) -> str:
    return f"{name.text} carries a value from one iteration to the next"


class Executor(Statements):
    _copies = 0  # of the current statement, if loops around it are being written out

    def loop(self, node: Any) -> None:
        parts = _Parts(node.cond, node.stmt, getattr(node, "next", None), isinstance(node, c_ast.DoWhile))
        with self.scope():
            self.run(getattr(node, "init", None))
            self.at = position(node)
            is_once = parts.tests_last and isinstance(parts.test, c_ast.Constant)
            if not ((self.loops or self._copies or is_once) and self._written_out(parts)):
                self.at = position(node)
                self._counted(parts, position(node))

    def _test(self, parts: _Parts) -> Node:
        return self.condition(parts.test) if parts.test else build.TRUE

    def _iteration(self, parts: _Parts) -> None:
        with self.frame("continue"):
            self.run(parts.body)
        self.run(parts.step)

    def _trips(self, parts: _Parts) -> int | None:
        """If the loop's head alone shows that there are few."""
        for trips in range(_MOST_TRIPS + 1):
            test = self._test(parts)
            if test is not build.TRUE:
                return trips if test.is_const else None
            self.run(parts.step)
        return None

    def _written_out(self, parts: _Parts) -> bool:
        is_plain = parts.step and assigned_in(parts.body).isdisjoint(names_in(parts.test))
        expected = self.aside(lambda: self._trips(parts)) if is_plain else 1
        if expected is None:
            return False
        if self._copies * expected > _MOST_WRITTEN_OUT:
            raise _NotShort
        saved, outer = (self.state.copy(), self.found.copy(), [[*f.exits] for f in self.frames]), self._copies
        self._copies, stores = max(outer, 1) * max(expected, 1), len(self.state.pending)
        try:
            with self.frame("break"):
                for trips in range(_MOST_TRIPS + 1):
                    test = build.TRUE if parts.tests_last and not trips else self._test(parts)
                    if test is build.FALSE:
                        break
                    if test is not build.TRUE or trips == _MOST_TRIPS:
                        raise _NotShort
                    self._iteration(parts)
                    if trips >= _MOST_STORING_TRIPS and len(self.state.pending) > stores + 1:
                        raise _NotShort
                    if not self.state.is_live:
                        break
            return True
        except _NotShort:
            self.state, self.found, exits = saved
            for frame, own in zip(self.frames, exits, strict=True):
                frame.exits = own
            return False
        finally:
            self._copies = outer

    def _assigned(self, parts: _Parts) -> list[Cell]:
        names = (self.find(text) for text in sorted(assigned_in(*parts[:3])) if text)
        return [
            (name, 0)
            for name in names
            if isinstance(name, Name) and isinstance(name.ctype, (Scalar, Pointer))
        ]

    def _opened(self, cells: list[Cell]) -> dict[Cell, Variable]:
        """Gives each an unknown value."""
        opened = {}
        for cell in cells:
            old, name = self.get(cell), cell[0]
            inner = innermost(name.ctype)
            element = inner if isinstance(inner, Scalar) else None
            if isinstance(old, (Node, Address)) or (element and isinstance(old, Unknown)):
                number = _number_in(old)
                dtype = number.type if number else element.dtype if element else I64
                opened[cell] = Variable(name.text, dtype, owner="state")
                self.state.values[cell] = _with_number(old, opened[cell])
            else:
                self.state.values[cell] = Unknown(_carried(name))
        return opened

    def _whole_iteration(self, parts: _Parts, settle: Callable[[Node], list[Node]] | None = None) -> Node:
        """Returns the test. `settle` gives the parts of it that the range of the counter does not ensure."""
        with self.frame("break", is_barred=True):
            test = build.TRUE if parts.tests_last else self._test(parts)
            rest = build.all_of(settle(test)) if settle and not parts.tests_last else build.TRUE
            self._if(rest, lambda: self._iteration(parts), lambda: None)
            return self._test(parts) if parts.tests_last else test

    def _steps(self, parts: _Parts, cells: list[Cell], loop: Loop) -> tuple[dict[Cell, Node], list[Cell]]:
        """What is added in each iteration to the variables that step, and those that change otherwise."""
        before, opened = self.state.copy(), self._opened(cells)
        self.loops += (loop,)
        try:
            self._whole_iteration(parts)
        finally:
            self.loops = self.loops[:-1]
        # Members, elements and what pointers reach are found only as they are assigned.
        late = [c for c, v in self.state.values.items() if c not in cells and v != self.get(c, before)]
        if late:
            self.state = before
            return self._steps(parts, [*cells, *late], loop)
        steps, others = {}, []
        for cell in cells:
            value, state = self.get(cell), opened.get(cell)
            number, old = _number_in(value), self.get(cell, before)
            if number is state and state is not None:
                continue
            is_alike = not isinstance(value, Address) or (isinstance(old, Address) and old.base is value.base)
            step = (
                _step(number, state, {*opened.values()})
                if number and state and is_alike and not isinstance(old, Unknown)
                else None
            )
            if step is None:
                others.append(cell)
            else:
                steps[cell] = step
        return steps, others

    def _stepped(self, starts: dict[Cell, Value], steps: dict[Cell, Node], count: Node) -> None:
        for cell, step in steps.items():
            start = _number_in(starts[cell])
            assert start is not None
            wide = promoted(start.type)
            if start.type is I32 and is_invariant(start):
                total = (Polynomial.of(start) + Polynomial.of(step) * Polynomial.of(count)).node()
            else:
                total = build.add(build.cast(wide, start), build.mul(build.cast(wide, count), step))
            self.state.values[cell] = _with_number(starts[cell], build.cast(start.type, total))

    def _last(self, test: Node, counter: Variable) -> Node | None:
        """The last value of a counter from 0 that passes the test, if no loop changes that."""
        if test.op not in (op.LT, op.LE, op.NE) or not test.args[0].type.is_integer:
            return None
        a, b = map(self.exact(), test.args)
        moving, room = (b - a).split()
        scale = moving.pop((counter,), Polynomial())
        if moving or not scale:
            return None
        if test.op == op.NE and scale.content > 0:
            scale, room = scale * -1, room * -1
        stride = scale * -1
        self.require(build.lt(build.const(I32, 0), stride.node()))
        if test.op == op.NE:
            self.require(build.eq(build.binary(op.MOD, room.node(), stride.node()), build.const(I32, 0)))
        for part in (room, stride):
            self.found.obligations.append(Obligation(part, I32, build.TRUE, self.at))
        whole, rest = (room - (test.op != op.LE) * 1).divided(stride)
        if test.op != op.LE and not stride.is_const and not room.divided(stride)[1]:
            return (room.divided(stride)[0] - 1).node()
        return (whole + Polynomial.of(build.div(rest.node(), stride.node()))).node()

    def _range(
        self, parts: _Parts, starts: dict[Cell, Value], steps: dict[Cell, Node], others: list[Cell]
    ) -> tuple[Node, set[int]]:
        """The last iteration's number, and the positions of the parts of the test that decide it."""
        counter, known = Variable("step", I32, (0, LIMIT)), len(self.found.obligations)

        states: set[Variable] = set()

        def tested() -> Node:
            states.update(self._opened(others).values())
            self._stepped(starts, steps, counter)
            return self._whole_iteration(parts) if parts.tests_last else self._test(parts)

        state = self.state.copy()
        self.is_bounding = True
        try:
            tests = build.conjuncts(self.aside(tested) if parts.tests_last else tested())
        finally:
            self.state, self.is_bounding = state, False
        if any(has_data(test) or not states.isdisjoint(test.free) for test in tests):
            raise Unliftable("when it ends depends on the data, or on a variable that does not step evenly")
        lasts = {i: last for i, test in enumerate(tests) if (last := self._last(test, counter))}
        if not lasts or not all(_only_fails_later(t, counter) for i, t in enumerate(tests) if i not in lasts):
            raise Unliftable("its bounds depend on another loop, or it does not count to a limit")
        last = functools.reduce(lambda a, b: build.binary(op.MIN, a, b), lasts.values())
        # The counter must not wrap even as it fails the test.
        for obligation in [o for o in self.found.obligations[known:] if counter in o.value.node().free]:
            self.found.obligations.remove(obligation)
            for end in (build.const(I32, 0), build.add(last, build.const(I32, 1))):
                value = Polynomial.of(substitute(obligation.value.node(), {counter: end}))
                self.found.obligations.append(replace(obligation, value=value))
        self.require(build.le(build.const(I32, 0), last))
        return build.add(last, build.const(I32, int(parts.tests_last))), {*range(len(tests))} - lasts.keys()

    def _new_loop(self, name: str, lo: Node, last: Node, at: int) -> Loop:
        if self._copies:
            raise _NotShort
        hi = (Polynomial.of(lo) + Polynomial.of(last)).node()
        least = max(lo.lo, -LIMIT)
        for symbol in (variable.source for variable in hi.free - lo.free):
            symbol.estimate = symbol.estimate or build.const(symbol.dtype, min(1000, symbol.dtype.hi))
        loop = Loop(Variable(name, I32, (least, max(min(hi.hi, LIMIT), least + 1))), lo, hi, at)
        self.found.loops.append(loop)
        return loop

    def repeat(self, count: Node, body: Callable[[Node], None]) -> None:
        if count.is_const and count.value <= _MOST_TRIPS:
            for i in range(count.value):
                body(build.const(I32, i))
            return
        if not is_invariant(count) and not any(variable.owner for variable in count.free):
            raise Unliftable("the length of a memcpy or a memset changes in the loop")
        self.flush()
        count = count if is_invariant(count) else build.const(I32, 2)
        self.loops += (
            self._new_loop("i", build.const(I32, 0), build.sub(count, build.const(I32, 1)), self.at),
        )
        try:
            body(self.loops[-1].counter)
            self.flush()
        finally:
            self.loops = self.loops[:-1]

    def _counted(self, parts: _Parts, at: int) -> None:
        if self._copies:
            raise _NotShort
        if len(self.loops) >= _MOST_DEPTH:
            raise Unliftable(f"its loops are nested more than {_MOST_DEPTH} deep")
        if any(isinstance(node, c_ast.Label) for node in descendants(parts.body)):
            raise Unliftable("it has a goto or a label")
        self.flush()
        probe = Loop(Variable("step", I32, (0, LIMIT)), build.const(I32, 0), build.const(I32, LIMIT), at)
        cells = self._assigned(parts)
        steps, others = self.aside(lambda: self._steps(parts, cells, probe))
        starts, self.at = {cell: self.get(cell) for cell in (*steps, *others)}, at
        last, unsettled = self._range(parts, starts, steps, others)

        # It counts as the variable in its test does, where that goes up by one.
        tested = [
            cell for cell in steps if cell[0].text in names_in(parts.test) and isinstance(starts[cell], Node)
        ]
        lo = build.const(I32, 0)
        if (
            tested
            and steps[tested[0]].equals(1)
            and isinstance(start := starts[tested[0]], Node)
            and is_invariant(start)
        ):
            lo = self.exact()(start).node()
        loop = self._new_loop(tested[0][0].text if tested else "i", lo, last, at)
        count, first_store = (Polynomial.of(loop.counter) - Polynomial.of(lo)).node(), len(self.found.stores)
        opened = self._opened(others)
        self._stepped(starts, steps, count)
        self.loops += (loop,)
        try:
            if unsettled and (steps.keys() - {*tested} or parts.tests_last or assigned_in(parts.test)):
                raise Unliftable("its bounds depend on another loop")
            self._whole_iteration(parts, lambda test: [test] * bool(unsettled))
            self.flush()
        finally:
            self.loops = self.loops[:-1]
        for store in self.found.stores[first_store:]:
            used = store.value.free | store.guard.free | store.offset.node().free
            if carried := next((cell for cell, state in opened.items() if state in used), None):
                raise Unliftable(_carried(carried[0]), store.at)
        self._close(loop, opened, starts, others)
        self._stepped(starts, steps, build.add(last, build.const(I32, 1)))
        for cell in tested if unsettled else ():
            self.state.values[cell] = Unknown(f"the last value of {cell[0].text} depends on another loop")
        if not parts.tests_last and assigned_in(parts.test):
            self._test(parts)

    def _close(
        self, loop: Loop, opened: dict[Cell, Variable], starts: dict[Cell, Value], others: list[Cell]
    ) -> None:
        """Gives what does not step the value that it has after the loop."""
        states = frozenset(opened.values())
        ends = {cell: self.get(cell) for cell in others}
        updates = {c: end for c, end in ends.items() if isinstance(end, Node) and c in opened}
        carried = [*updates]
        own = Reduction(
            "_".join(dict.fromkeys(cell[0].text for cell in carried if opened[cell] in updates[cell].free))
            or "last",
            self.loops,
            (loop,),
            [opened[cell] for cell in carried],
            [_number_in(starts[cell]) for cell in carried],
            [*updates.values()],
        )
        inner = _flattened(own)
        for cell, end in ends.items():
            number, result = _number_in(end), Unknown(_carried(cell[0]))
            if number is not None and states.isdisjoint(number.free):
                self.state.values[cell] = _with_number(end, substitute(number, {loop.counter: loop.hi}))
            elif cell in carried:
                reduction, element = inner.get(carried.index(cell), (own, carried.index(cell)))
                self.state.values[cell] = _result(reduction, element) or result
            else:
                self.state.values[cell] = end if isinstance(end, Unknown) else result


def _step(value: Node, state: Variable, states: set[Variable]) -> Node | None:
    """What has been added to the state, if that is the same in each iteration."""
    step = None if has_data(value) or value.free & states != {state} else added_to(state, value)
    return step and build.cast(promoted(state.type), build.cast(state.type.as_signed, step))


def _awaited(reduction: Reduction, elements: list[int]) -> frozenset[Variable]:
    """The states of loops around it that it depends on."""
    nodes = [node for e in elements for node in (reduction.starts[e], reduction.updates[e]) if node]
    return frozenset(v for node in nodes for v in node.free if v.owner) - {*reduction.states}


def _result(reduction: Reduction, element: int) -> Node | None:
    """None if it needs an inner reduction that starts from its own state."""
    elements = reduction.needed_for({element})
    for call in find([reduction.updates[e] for e in elements], op.CALL):
        if isinstance(call.value[0], Reduction) and not call.free.isdisjoint(reduction.states):
            return None
    awaited = sorted(_awaited(reduction, elements), key=lambda variable: variable.name)
    args = (*(loop.counter for loop in reduction.outside), *awaited)
    return make(op.CALL, reduction.states[element].type, args, (reduction, element))


def _flattened(outer: Reduction) -> dict[int, tuple[Reduction, int]]:
    """The elements that an inner reduction alone carries on, each as part of one over both loops."""
    passed: dict[tuple[Reduction, Node], dict[int, int]] = {}
    for element, (state, update) in enumerate(zip(outer.states, outer.updates, strict=True)):
        guard = build.TRUE
        if update.op == op.SELECT and state in update.args[1:]:
            guard = update.args[0] if update.args[2] is state else build.logical_not(update.args[0])
            update = update.args[1 + (update.args[1] is state)]
        inner = update.value[0] if update.op == op.CALL else None
        if isinstance(inner, Reduction) and inner.starts[update.value[1]] is state:
            passed.setdefault((inner, guard), {})[update.value[1]] = element
    found = {}
    for (inner, guard), elements in passed.items():
        starts = [outer.starts[elements[i]] if i in elements else None for i in range(len(inner.states))]
        updates = [
            build.select(guard, update, state)
            for update, state in zip(inner.updates, inner.states, strict=True)
        ]
        both = Reduction(
            inner.name, outer.outside, (*outer.loops, *inner.loops), inner.states, starts, updates
        )
        for own, element in elements.items():
            needed = both.needed_for({own})
            if {*needed} <= elements.keys() and all(updates[e].free.isdisjoint(outer.states) for e in needed):
                found[element] = both, own
    return found


def _only_fails_later(test: Node, counter: Variable) -> bool:
    """Whether it stays false once it has failed."""
    if counter not in test.free:
        return True
    if test.op not in (op.LT, op.LE) or test.args[0].type is not I32:
        return False
    moving, _ = (Polynomial.of(test.args[1]) - Polynomial.of(test.args[0])).split(
        lambda node: counter in node.free
    )
    return moving.keys() == {(counter,)} and moving[counter,].is_const and moving[counter,].constant < 0
