"""Funcs that are computed inside a sliding one, whose loops then start and end in unusual places."""

import random
import re

import numpy as np
import pytest

import transpiler as hl
from tests.support import FUZZ_SCALE, PLAIN

x, y, outer, inner, both = hl.vars("x y outer inner both")


def random_window(dice):
    """The output, and a function of NumPy coordinates that gives its values."""
    step, reach = dice.choice([1, 2, 4, -1, -4]), dice.randint(1, 6)
    across, down = dice.choice([1, 2, 4]), dice.choice([1, 2, 4, -2])
    source, slid, out = hl.Func("source"), hl.Func("slid"), hl.Func("out")
    source[x, y] = x * 31 + y * y
    slid[x, y] = source[x / across, (y if down > 0 else -y) / abs(down)] + source[x / across, 1] * y
    out[x, y] = slid[x, step * y] * 3 + slid[x + 1, step * y + reach]

    def expected(x, y):
        def row(x, y):
            return x // across * 31 + (y * np.sign(down) // abs(down)) ** 2 + (x // across * 31 + 1) * y

        return row(x, step * y) * 3 + row(x + 1, step * y + reach)

    slid.store_root().compute_at(out, dice.choice([x, y, y]))
    whole = dice.choice([x, y, y, both, both])
    if whole is both:
        slid.fuse(*dice.sample([x, y], 2), both)
    tail = dice.choice([hl.TailStrategy.Auto, hl.TailStrategy.GuardWithIf])
    slid.split(whole, outer, inner, dice.choice([2, 4, 5, 8]), tail)
    source.compute_at(slid, dice.choice([outer, outer, inner]))
    if dice.random() < 0.4:
        source.store_root()
    return out, expected


@pytest.mark.parametrize("seed", range(100 * FUZZ_SCALE))
def test_a_producer_has_room_however_far_its_consumer_has_slid(seed):
    out, expected = random_window(random.Random(seed))
    for width, height in ((9, 7), (2, 3)):
        rows, columns = np.mgrid[:height, :width]
        np.testing.assert_array_equal(out.realize([width, height], hl.Target(PLAIN)), expected(columns, rows))


def test_an_empty_window_asks_nothing_of_its_producers(capsys):
    count = hl.Param(hl.Int(32), "count", -3)
    source, slid, out = hl.Func("source"), hl.Func("slid"), hl.Func("out")
    r = hl.RDom([(0, 8)])
    r.where(r.x < count)
    source[y] = y + 1
    slid[y] = source[y] * 2
    out[y] = hl.sum(slid[r.x]) + source[1]
    slid.store_root().compute_at(out, y)
    source.compute_at(out, y).trace_stores()
    np.testing.assert_array_equal(out.realize([2]), [2, 2])
    assert "(-" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("row", ["fixed", "own", "halved"])
@pytest.mark.parametrize("loops", ["window", "split", "fuse", "tiles"])
def test_one_row_of_a_periodic_read_stays_one_row_in_inner_loops(row, loops, capsys):
    """Else a Func in there would read more than the loops outside have made ready."""
    outermost, innermost, middle, out = hl.funcs("outermost innermost middle out")
    outermost[x, y] = x + 10 * y
    innermost[x, y] = outermost[x, y]
    middle[x, y] = innermost[x, y % 3]
    at = {"fixed": lambda y: 0 * y + 1, "own": lambda y: y, "halved": lambda y: y // 2}[row]
    out[x, y] = middle[x, at(y)]
    rows, pair, tile, within = hl.vars("rows pair tile within")
    out.bound(y, 0, 8).split(y, rows, pair, 2 if row == "halved" else 1)
    outermost.compute_at(out, rows).trace_loads().trace_stores()
    if loops == "window":
        middle.store_at(out, rows).compute_at(out, x).split(y, outer, inner, 3)
    elif loops == "tiles":
        out.fuse(x, pair, both).split(both, tile, within, 3)
        middle.compute_at(out, tile).split(y, outer, inner, 3)
    elif loops == "split":
        middle.compute_at(out, rows).split(y, outer, inner, 3)
    else:
        middle.compute_at(out, rows).fuse(x, y, both).split(both, outer, inner, 3)
    innermost.compute_at(middle, outer)
    ys, xs = np.mgrid[:8, :4]
    np.testing.assert_array_equal(out.realize([4, 8], hl.Target(PLAIN)), xs + 10 * (at(ys) % 3))
    stored = set()
    for kind, site in re.findall(r"(Load|Store) outermost\S*?(\(.*?\))", "".join(capsys.readouterr())):
        stored |= {site} if kind == "Store" else set()
        assert site in stored
    assert stored
