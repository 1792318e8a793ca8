"""What the language's tests share."""

import re

import numpy as np

import transpiler as hl


def run(func, *sizes):
    """The Func's values as an array, or a list of them for a tuple."""
    result = func.realize(list(sizes))
    return [np.array(part) for part in result] if isinstance(result, tuple) else np.array(result)


def define(name, args, value):
    func = hl.Func(name)
    func[args] = value
    return func


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert np.shape(actual) == np.shape(expected)


def noise(*shape, dtype=np.int32, high=100):
    return np.random.default_rng(1).integers(0, high, shape).astype(dtype)


def tidy(text):
    """Lines of output without the parts of names that are made up."""
    return re.sub(r"\b[vr]\d+\b", "v", re.sub(r"\$\d+", "", text)).splitlines()


def loop_nest(func, capsys):
    func.print_loop_nest()
    return tidy(capsys.readouterr().out)


def events(capsys, prefix=""):
    return [line for line in capsys.readouterr().out.splitlines() if line.startswith(prefix)]
