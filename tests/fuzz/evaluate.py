"""The reference: each Func computed whole, in order, with NumPy. Arrays are indexed [x, y, ...]."""

import itertools

import numpy as np

from . import data, operations, regions, scalars
from .case import INLINE_REDUCTIONS, var, walk


def expected_run(case, shape):
    """The arguments of one run and its right answer, in the form that `harness` takes."""
    params = data.param_values(case, shape)
    boxes = regions.needed(case, shape.output, params)
    evaluator = Evaluator(case, params)
    layouts = dict(case.layouts)

    def described(name, box, values):
        return {"name": name, "mins": [low for low, _ in box], "layout": layouts.get(name), "values": values}

    inputs = []
    for spec in case.inputs:
        box = [shape.image[d] for d in spec.dims] if spec.boundary else boxes[spec.name]
        values = data.image(spec, box, shape.seed, case.strict)
        evaluator.stored[spec.name] = box, [values]
        inputs.append(described(spec.name, box, values))
    for func in case.funcs:
        evaluator.realize(func, boxes[func.name])
    outputs = [
        described(name, boxes[name], values) for name in case.outputs for values in evaluator.stored[name][1]
    ]
    return {"inputs": inputs, "params": params, "outputs": outputs}


def _inside(boundary, offset, extent):
    if boundary == "repeat_image":
        return offset % extent
    if boundary == "mirror_image":
        offset = offset % (2 * extent)
        return np.minimum(offset, 2 * extent - 1 - offset)
    if boundary == "mirror_interior":
        offset = offset % max(2 * extent - 2, 1)
        return np.minimum(offset, 2 * extent - 2 - offset)
    return np.clip(offset, 0, extent - 1)


def _scalar(t, value):
    # One element rather than none, so that no result decays to a NumPy scalar.
    return np.array([value], scalars.dtype(t))


class Evaluator:
    def __init__(self, case, params):
        self.case = case
        self.params = params
        self.bounded = {spec.name: spec for spec in case.inputs if spec.boundary}
        self.stored = {}  # name -> (box, one array per tuple element)

    def realize(self, func, box):
        extents = [extent for _, extent in box]
        arrays = [np.zeros(extents, scalars.dtype(t)) for t in func.types]
        self.stored[func.name] = box, arrays
        grids = np.ix_(*(np.arange(low, low + extent, dtype=np.int32) for low, extent in box))
        for definition in func.definitions:
            pure = zip(func.dims, grids, definition.indices, strict=True)
            scope = {dim: grid for dim, grid, index in pure if index == var(dim)}
            for point, active in self.points(definition.domain_name, scope):
                place = self.offsets(box, definition.indices, point)
                values = [self.value(node, point) for node in definition.values]
                for array, value in zip(arrays, values, strict=True):
                    array[None][place] = np.where(active, value, array[None][place])

    def points(self, name, scope):
        """Each point of a Domain in order, as a scope, with where its predicates hold."""
        if name is None:
            yield scope, True
            return
        domain = self.case.domain(name)
        bounds = [[self.value(node, {}).item() for node in pair] for pair in domain.ranges]
        for point in itertools.product(*(range(low, low + extent) for low, extent in reversed(bounds))):
            inner = scope | {v: _scalar("i32", at) for v, at in zip(domain.vars, point[::-1], strict=True)}
            active = True
            for predicate in domain.where:
                active = active & self.value(predicate, inner)
            yield inner, active

    def offsets(self, box, indices, scope):
        """An index into `array[None]`; the extra axis lets zero dimensions work like any other number."""
        pairs = zip(indices, box, strict=True)
        return np.zeros(1, int), *(self.value(index, scope).astype(int) - low for index, (low, _) in pairs)

    def value(self, node, scope):
        if node.op == "const":
            return _scalar(node.type, node.attr)
        if node.op == "param":
            return _scalar(node.type, self.params[node.attr])
        if node.op == "var":
            return scope[node.attr]
        if node.op == "load":
            return self.load(node, scope)
        if node.op in INLINE_REDUCTIONS:
            return self.reduce(node, scope)
        operands = [self.value(arg, scope) for arg in node.args]
        types = [arg.type for arg in node.args]
        return operations.compute(node.op, node.type, types, operands, self.case.strict)

    def load(self, node, scope):
        name, element = node.attr
        box, arrays = self.stored[name]
        first, *place = self.offsets(box, node.args, scope)
        spec = self.bounded.get(name)
        outside = False
        for axis, (_, extent) in enumerate(box):
            outside = outside | (place[axis] < 0) | (place[axis] >= extent)
            if spec:
                place[axis] = _inside(spec.boundary, place[axis], extent)
        assert spec or not np.any(outside), f"the region of {name} is too small"
        values = arrays[element or 0][None][first, *place]
        if spec and spec.exterior:
            return np.where(outside, self.value(spec.exterior, scope), values)
        return values

    def reduce(self, node, scope):
        name, element = node.attr
        t = node.args[0].type
        low, high = scalars.limits(t)
        op, start = {
            "sum": ("add", 0),
            "product": ("mul", 1),
            "maximum": ("max", low),
            "minimum": ("min", high),
            "argmax": ("max", low),
            "argmin": ("min", high),
        }[node.op]
        names = self.case.domain(name).vars
        # Halide would take such a body once, not once for each point.
        operations.require(any(n.attr in names for n in walk(node.args)), "a reduction ignores its Domain")
        total, best = _scalar(t, start), [_scalar("i32", 0)] * len(names)
        for point, active in self.points(name, scope):
            term = self.value(node.args[0], point)
            new = np.where(active, operations.compute(op, t, [t, t], [total, term], self.case.strict), total)
            best = [np.where(new != total, point[v], at) for v, at in zip(names, best, strict=True)]
            total = new
        return total if element is None else [*best, total][element]
