"""Intervals hold every value, and shrink with their box. TRANSPILER_FUZZ_SCALE=100 runs for longer."""

import contextlib

import pytest

from tests.ir.formulas import COMPARISONS, INTEGERS, Formula, Maker, formula, seeded
from tests.ir.interpreter import Unspecified, evaluate
from transpiler.analysis.coordinates import ToIndex
from transpiler.analysis.intervals import Intervals, narrowed
from transpiler.ir import build, index, op
from transpiler.ir.node import Variable
from transpiler.ir.types import F32, I32, INDEX


class BoxMaker(Maker):
    """Its formulas use two coordinates, whose box is symbolic as in lowering, and a few parameters."""

    def __init__(self, seed):
        super().__init__(seed)
        self.coordinates = [Variable(name, INDEX, (-(2**31), 2**31 - 1)) for name in "xy"]
        self.box = {
            x: tuple(Variable(f"{x.name}_{end}", INDEX, (x.lo, x.hi)) for end in ("min", "max"))
            for x in self.coordinates
        }

    def variable(self, dtype):
        if self.random() < 0.25 or not (dtype is INDEX or dtype.is_integer or dtype.is_float):
            return super().variable(dtype)
        x = Formula(self.choice(self.coordinates))
        return x if dtype is INDEX else formula(op.CAST, formula(op.CAST, x, dtype=I32), dtype=dtype)

    def nested(self):
        """The values of the variables for a box, for a box inside that, and for a point inside both."""
        outer = self.point()
        inner, point = dict(outer), {}
        for x, (lo, hi) in self.box.items():
            centre = self.choice((0, 0, 0, 127, 255, self.number(I32) // 2))
            spread = self.choice((2, 10, 300))
            values = sorted(centre + self.randint(-spread, spread) for _ in range(5))
            outer[lo], inner[lo], point[x], inner[hi], outer[hi] = values
            point[x] = self.choice((point[x], inner[lo], inner[hi]))
        return outer, inner, inner | point

    def subject(self, kind):
        if kind == "floats":
            return formula(op.CAST, self.any(F32, self.randint(1, 3)), dtype=self.choice((I32, *INTEGERS)))
        dtype = {"coordinates": INDEX, "int32": I32}.get(kind) or self.choice(INTEGERS)
        return self.any(dtype, self.randint(1, 4))


def box_makers(seed, count):
    return (BoxMaker(seed * 1_000_000 + number) for number in range(count))


def ends(interval, values):
    """A cast that is out of range gives anything, so the bounds must not depend on it."""

    def lazily(node):
        if node.op == op.SELECT:
            values[node] = lazily(node.args[1 if lazily(node.args[0]) else 2])
        elif node not in values:
            for arg in node.args:
                lazily(arg)
        return evaluate(node, values)

    return [lazily(end) for end in interval]


@seeded
@pytest.mark.parametrize("kind", ["coordinates", "int32", "integers", "floats"])
def test_sound_and_monotonic(kind, seed):
    checked = 0
    for maker in box_makers(seed, 250):
        subject = maker.subject(kind)
        interval = Intervals(maker.box)(subject.node)
        assert all(end.type is INDEX and end.free.isdisjoint(maker.box) for end in interval), subject
        for _ in range(6):
            outer, inner, point = maker.nested()
            with contextlib.suppress(Unspecified):
                value, (lo, hi) = subject.value(dict(point)), ends(interval, dict(inner))
                # No coordinate is as large as a uint64 can be, so bounds stop short of that.
                assert lo <= value and min(value, 2**63 - 1) <= hi, (subject, interval, point)
                least, most = ends(interval, dict(outer))
                assert least <= lo and hi <= most, (subject, interval, inner, outer)
                checked += 1
    assert checked > 500


@seeded
def test_conditions_exclude_no_point_that_meets_them(seed):
    for maker in box_makers(seed, 250):
        tests = [
            formula(maker.choice(COMPARISONS), maker.any(INDEX, 2), maker.any(INDEX, 1)) for _ in range(2)
        ]
        condition = formula(op.AND, *tests).node
        node = index.add(maker.choice(tests).operands[0].node, maker.any(INDEX, 1).node)
        box = narrowed(maker.box, condition)
        interval = Intervals(box, condition)(node)
        for _ in range(15):
            _, inner, point = maker.nested()
            if evaluate(condition, point):
                for subject, bounds in (*box.items(), (node, interval)):
                    lo, hi = ends(bounds, dict(inner))
                    assert lo <= evaluate(subject, point) <= hi, (condition, subject, bounds, point)


@seeded
def test_exact_coordinates_agree_with_int32_short_of_overflow(seed):
    for maker in box_makers(seed, 250):
        subject = maker.any(I32, 3)
        exact = ToIndex()(subject.node)
        for _ in range(6):
            values = maker.nested()[2]
            with contextlib.suppress(Unspecified):
                value = evaluate(subject.node, values)
                if all(abs(values[node]) < 2**15 for node in values if node.type is I32):
                    assert evaluate(exact, values) == value, (subject, exact, values)


def test_a_nan_at_one_end_of_the_box_hides_no_value():
    x = index.coordinate("x")
    root = build.apply(op.SQRT, build.cast(F32, build.cast(I32, x)))
    node = build.cast(I32, build.binary(op.MIN, root, build.const(F32, 100)))
    lo, hi = ends(Intervals({x: (index.number(-5), index.number(4))})(node), {})
    assert lo <= 0 and hi >= 100


def test_usual_accesses_get_tight_bounds():
    x, lo, hi = (index.coordinate(name) for name in ("x", "lo", "hi"))
    over, two = Intervals({x: (lo, hi)}), index.number(2)
    assert over(index.combine([(x, -2)], 1)) == (index.combine([(hi, -2)], 1), index.combine([(lo, -2)], 1))
    assert over(index.div(x, two)) == (index.div(lo, two), index.div(hi, two))
    assert over(index.mod(x, two)) == (index.ZERO, index.ONE)
    assert narrowed({x: (lo, hi)}, build.lt(x, two)) == {x: (lo, index.minimum(hi, index.ONE))}
