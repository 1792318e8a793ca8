"""What the prover claims is true at every point tried. TRANSPILER_FUZZ_SCALE=100 runs for longer."""

from tests.ir.formulas import COMPARISONS, formula, makers, seeded
from tests.ir.interpreter import evaluate
from transpiler.analysis.prove import (
    Prover,
    at_least_zero,
    at_most,
    most_elements,
    slacks,
    solve,
    split_slack,
)
from transpiler.ir import index, op
from transpiler.ir.types import INDEX


def points(maker, count=25):
    return [maker.point() for _ in range(count)]


@seeded
def test_bounds_and_rewrites_hold_where_the_facts_do(seed):
    tighter = 0
    for maker in makers(seed, 300):
        facts = [maker.any(INDEX, 2).node for _ in range(maker.randrange(3))]
        a, b = maker.any(INDEX, 3).node, maker.any(INDEX, 3).node
        prover, node = Prover(facts), index.sub(b, a)
        lower, upper, ordered = prover.lower(node), prover.upper(node), prover.at_most(a, b)
        simpler = prover.simplifier()(node)
        tighter += lower > node.lo
        for point in points(maker):
            if all(evaluate(fact, point) >= 0 for fact in facts):
                value = evaluate(node, point)
                assert lower <= value <= upper, (facts, node, point)
                assert value >= 0 or not ordered, (facts, node, point)
                assert evaluate(simpler, point) == value, (facts, node, point)
    assert tighter > 10


@seeded
def test_split_slack_and_at_least_zero_are_exact(seed):
    for maker in makers(seed, 300):
        margin = maker.any(INDEX, 4).node
        parts, condition = split_slack(margin), at_least_zero(margin)
        for point in points(maker):
            holds = evaluate(margin, point) >= 0
            assert all(evaluate(part, point) >= 0 for part in parts) == holds, (margin, point)
            assert evaluate(condition, point) == holds, (margin, point)


@seeded
def test_slacks_follow_from_their_condition(seed):
    for maker in makers(seed, 200):
        tests = [
            formula(maker.choice(COMPARISONS), maker.any(INDEX, 2), maker.any(INDEX, 1)) for _ in range(2)
        ]
        condition = formula(maker.choice((op.AND, op.OR)), *tests)
        condition = formula(op.NOT, condition) if maker.random() < 0.5 else condition
        margins = slacks(condition.node)
        for point in points(maker):
            if condition.value(point):
                assert all(evaluate(margin, point) >= 0 for margin in margins), (condition, point)


@seeded
def test_solve_gives_exactly_the_values_that_satisfy(seed):
    solved = 0
    for maker in makers(seed, 400):
        variable, margin = maker.variable(INDEX).node, maker.any(INDEX, 3).node
        if (limits := solve(margin, variable)) is None:
            continue
        solved += 1
        assert all(variable not in limit.free for limit in limits if limit)
        for point in points(maker):
            lo, hi = (evaluate(limit or variable, point) for limit in limits)
            assert (lo <= point[variable] <= hi) == (evaluate(margin, point) >= 0), (margin, limits, point)
    assert solved > 20


def test_it_proves_what_tiling_needs():
    x, last, eight = index.coordinate("x"), index.coordinate("last"), index.number(8)
    assert at_most(index.scaled(index.div(x, eight), 8), x)
    assert not at_most(x, index.scaled(index.div(x, eight), 8))
    assert most_elements(x, index.minimum(index.shifted(x, 7), last)) == 8
    assert most_elements(index.div(x, eight), index.div(index.shifted(x, 16), eight)) == 3
    assert most_elements(x, last) is None
