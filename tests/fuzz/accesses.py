"""What an expression can read (Funcs, Inputs, Params, RDoms) and the indices it reads them at."""

from typing import NamedTuple

from . import scalars
from .case import Domain, Input, Node, Param, apply, cast, const, integer, param, var

BOUNDARIES = ("repeat_edge",) * 3 + ("constant_exterior", "repeat_image", "mirror_image", "mirror_interior")
LEFT, WIDTH = Param("left", "i32"), Param("width", "i32")  # of the outputs, set for each run


class Source(NamedTuple):
    name: str
    type: str
    dims: tuple
    element: int | None = None

    def at(self, *indices):
        return Node("load", self.type, indices, (self.name, self.element))


class Scope(NamedTuple):
    dims: tuple  # the pure Vars
    rvars: tuple = ()
    may_reduce: bool = False


def shifted(index, offset):
    return apply("add" if offset > 0 else "sub", index, abs(offset)) if offset else index


class Library:
    """Everything declared so far. It grows as expressions ask for Params, tables and Domains."""

    def __init__(self, dice):
        self.dice = dice
        self.inputs, self.params, self.domains, self.sources = [], [LEFT, WIDTH], [], []
        self.wanted = []  # read these first, so that few Funcs go unused

    def new_input(self, t, dims, boundary=None, exterior=None):
        self.inputs.append(Input(f"in{len(self.inputs)}", t, dims, boundary, exterior))
        return Source(self.inputs[-1].name, t, dims)

    def new_param(self, t, limits=None):
        self.params.append(Param(f"p{len(self.params) - 2}", t, limits))
        return param(self.params[-1])

    def param(self, t):
        old = [spec for spec in self.params[2:] if spec.type == t]
        return param(self.dice.choice(old)) if old and self.dice.chance(0.4) else self.new_param(t)

    def new_domain(self, ranges=None, dims=(), may_filter=True):
        """`dims` are the pure Vars that its predicate may use."""
        dice = self.dice
        ranges = ranges or [self._range() for _ in range(dice.choice((1, 1, 2)))]
        domain = Domain(f"r{len(self.domains)}", tuple(ranges))
        if may_filter and dice.chance(0.25):
            domain = domain._replace(where=(self._predicate(domain, dims),))
        self.domains.append(domain)
        return domain

    def _range(self):
        dice = self.dice
        extent = integer(dice.choice((1, 2, 3, 3, 3, 4, 5, 8)))
        if dice.chance(0.2):
            extent = self.new_param("i32", (0, 6))
        return integer(dice.choice((0, 0, -1, -2, 3))), extent

    def _predicate(self, domain, dims):
        dice = self.dice
        first, last = var(domain.vars[0]), var(domain.vars[-1])
        other = var(dice.choice(dims)) if dims else last
        left, op, right = dice.choice(
            [
                (apply("mod", first, dice.choice((2, 3))), "eq", integer(0)),
                (apply("add", first, other), dice.choice(("lt", "ge")), integer(dice.randint(0, 9))),
                (first, dice.choice(("le", "ne", "gt")), shifted(other, dice.randint(-2, 2))),
                (apply("add", apply("mul", first, first), apply("mul", last, last)), "le", integer(9)),
                (last, "lt", self.new_param("i32", (0, 6))),
            ]
        )
        return Node(op, "bool", (left, right))

    def source(self, t=None):
        """Something to read, more often than not of type `t` if there is one."""
        if self.wanted:
            return self.wanted.pop()
        matching = [source for source in self.sources if source.type == t]
        return self.dice.choice(matching if matching and self.dice.chance(0.6) else self.sources)

    def load(self, source, scope):
        return source.at(*self.indices(source, scope))

    def indices(self, source, scope, plain=0.55):
        dice = self.dice
        swap = {"x": "y", "y": "x"} if dice.chance(0.04) else {}
        spare = list(scope.rvars)
        indices = []
        for dim in sorted(source.dims, key="xyc".index):
            name = swap.get(dim, dim)
            rvar = var(spare.pop(0)) if spare and dice.chance(0.85) else None
            if name not in scope.dims:
                index = rvar or integer(dice.randint(0, 2))
            else:
                simple = dice.chance(0.85 if dim == "c" else plain)
                index = var(name) if simple else self._resampled(var(name), scope)
                index = apply(dice.choice(("add", "add", "sub")), index, rvar) if rvar else index
            indices.append((dim, index))
        return [dict(indices)[dim] for dim in source.dims]

    def _resampled(self, v, scope):
        dice = self.dice
        near = shifted(v, dice.randint(-3, 3))
        kinds = {"near": 16, "down": 2, "up": 2, "reversed": 1.5, "tiled": 0.7, "scaled": 1, "stepped": 1}
        match dice.weighted(kinds | {"clamped": 1, "data": 1, "param": 0.7, "sheared": 0.5, "fixed": 0.7}):
            case "down":
                return shifted(apply("mul", v, dice.choice((2, 2, 3, 4))), dice.randint(-1, 2))
            case "up":
                return shifted(apply("div", near, dice.choice((2, 2, 3, 4))), dice.randint(-1, 1))
            case "reversed":
                return apply("sub", integer(dice.randint(-2, 9)), v)
            case "tiled":
                return apply("mod", near, dice.choice((2, 3, 4, 7, 16)))
            case "scaled":
                scaled = apply("mul", cast("f32", near), dice.choice((0.25, 0.375, 0.75, 1.25, 1.5)))
                return cast("i32", apply("floor", scaled) if dice.chance(0.6) else scaled)
            case "stepped":
                return apply("div", apply("mul", near, self.new_param("i32", (-3, 9))), dice.choice((4, 5)))
            case "clamped":
                low, high = dice.randint(-4, 3), dice.choice((3, 9, 40, 100))
                return dice.choice(
                    [apply("clamp", near, low, high), apply("max", near, low), apply("min", near, high)]
                )
            case "data":
                offset = self.data_index(scope, -2, 2)
                return apply("add", v, offset) if dice.chance(0.6) else offset
            case "param":
                return apply("add", v, self.new_param("i32", (-3, 3)))
            case "sheared" if v.attr == "x" and "y" in scope.dims:
                return apply(dice.choice(("add", "sub")), v, var("y"))
            case "fixed":
                return integer(dice.randint(0, 3))
        return near

    def data_index(self, scope, low, high):
        """An index in [low, high] that depends on data."""
        source = self.source()
        value = source.at(*self.indices(source, scope, plain=0.9))
        if source.type in scalars.FLOATS:
            value = Node("saturating_cast", "i32", (value,))
        if self.dice.chance(0.4):
            return shifted(apply("mod", cast("i32", value), high - low + 1), low)
        return apply("clamp", cast("i32", value), low, high)

    def look_up(self, t, scope):
        table = self.new_input(t, ("x",))
        narrow = [source for source in self.sources if source.type in ("u8", "i8")]
        if narrow and self.dice.chance(0.4):
            return table.at(cast("i32", self.load(self.dice.choice(narrow), scope)))
        return table.at(self.data_index(scope, 0, self.dice.choice((3, 7, 15, 16, 31, 63, 255))))

    def taps(self, source, scope):
        """Neighbouring loads, as a row, a column or a block."""
        dice = self.dice
        centre = self.indices(source, scope, plain=0.85)
        wide, tall = dice.choice(
            [(2, 1), (3, 1), (3, 1), (4, 1), (5, 1), (1, 2), (1, 3), (1, 5), (2, 2), (3, 3)]
        )
        if "y" not in source.dims:
            wide, tall = max(wide, tall), 1
        offsets = [{"x": i - wide // 2, "y": j - tall // 2} for j in range(tall) for i in range(wide)]
        return [
            source.at(
                *(shifted(index, offset.get(d, 0)) for d, index in zip(source.dims, centre, strict=True))
            )
            for offset in offsets
        ]

    def weights(self, t, count):
        """Constants, Params or elements of an input."""
        dice = self.dice
        kind = dice.weighted({"small": 4, "any": 1.5, "params": 1, "input": 2})
        if kind == "params":
            return [self.param(t) for _ in range(count)]
        if kind == "input":
            table = self.new_input(t, ("x",))
            return [table.at(integer(i)) for i in range(count)]
        low, high = scalars.limits(t)
        low, high = (max(low, -2), 6) if kind == "small" or t in scalars.FLOATS else (low, high)
        number = float if t in scalars.FLOATS else int
        return [
            const(t, number(dice.choice((low, high, *[dice.randint(low, high)] * 4)))) for _ in range(count)
        ]
