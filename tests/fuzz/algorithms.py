"""Random algorithms: a graph of Funcs with their updates."""

from . import scalars
from .accesses import BOUNDARIES, LEFT, WIDTH, Library, Scope, Source, shifted
from .case import Case, Definition, Func, Node, apply, const, integer, param, var, walk
from .expressions import Expressions

_AXES = {("x",): 2, ("x", "y"): 10, ("x", "y", "c"): 2, ("c", "x", "y"): 1.5}


def random_algorithm(dice):
    return _Builder(dice).build()


def _elements(func):
    tupled = len(func.types) > 1
    return [Source(func.name, t, func.dims, i if tupled else None) for i, t in enumerate(func.types)]


class _Builder:
    def __init__(self, dice):
        self.dice = dice
        self.strict = dice.chance(0.65)
        self.axes = dice.weighted(_AXES)
        self.library = Library(dice)
        self.expressions = Expressions(dice, self.library, self.strict)

    def build(self):
        dice, library = self.dice, self.library
        for i in range(dice.choice((1, 1, 2, 3))):
            self.add_image(self.some_dims() if i else self.axes)
        count = dice.choice((1, 2, 2, 3, 3, 4, 4, 5, 6))
        output_count = 2 if count > 1 and dice.chance(0.12) else 1
        funcs, unread = [], list(library.sources)
        for i in range(count):
            is_output = i >= count - output_count
            library.wanted = [source for source in unread if is_output or dice.chance(0.75)]
            func = self.func(f"f{i}", is_output)
            read = {n.attr[0] for d in func.definitions for n in walk(d.nodes) if n.op == "load"}
            unread = [source for source in unread if source.name not in read]
            funcs.append(func)
            if not is_output:
                library.sources += _elements(func)
                unread += _elements(func)
        outputs = tuple(func.name for func in funcs[-output_count:])
        declared = map(tuple, (library.inputs, library.params, library.domains))
        return Case(tuple(funcs), outputs, *declared, self.strict)

    def some_dims(self):
        if self.dice.chance(0.8):
            return self.axes
        return tuple(d for d in self.axes if self.dice.chance(0.8 if d == "x" else 0.5))

    def add_image(self, dims):
        t = self.expressions.any_type()
        boundary = self.dice.choice(BOUNDARIES) if dims and self.dice.chance(0.65) else None
        exterior = self.expressions.constant(t) if boundary == "constant_exterior" else None
        self.library.sources.append(self.library.new_input(t, dims, boundary, exterior))

    def func(self, name, is_output):
        dice, expressions = self.dice, self.expressions
        dims = self.axes if is_output and dice.chance(0.8) else self.some_dims()
        types = [expressions.any_type() for _ in range(dice.weighted({1: 17, 2: 2.5, 3: 0.5}))]
        if self.library.wanted and dice.chance(0.4):
            types[0] = self.library.wanted[-1].type
        update_count = dice.weighted({0: 14, 1: 5, 2: 1.5, 3: 0.3})
        if update_count and dice.chance(0.5):
            values = [expressions.constant(t) for t in types]
        else:
            scope = Scope(dims, may_reduce=True)
            values = [expressions.make(t, scope, dice.choice((1, 1, 2, 2, 3))) for t in types]
        if update_count:
            values = [expressions.tamed(value, scalars.bits(value.type) - 4) for value in values]
        func = Func(name, dims, (Definition(tuple(map(var, dims)), tuple(values)),))
        # An output's buffer must hold all that its updates touch, so there every Var stays pure.
        kinds = {self.pure_update: 2, self.reduction: 5}
        if dims and not is_output:
            kinds |= {self.scan: 3, self.histogram: 2, self.scatter: 2, self.slice_update: 1}
        updates = tuple(dice.weighted(kinds)(func) for _ in range(update_count))
        return func._replace(definitions=func.definitions + updates)

    def accumulated(self, func, written, read, scope, freedom="ordered"):
        """An update of each element from its value at `read`, by a commutative operation."""
        dice, expressions = self.dice, self.expressions
        values = []
        for element in _elements(func):
            t = element.type
            op = dice.choice(("and", "or") if t == "bool" else ("add", "add", "add", "min", "max"))
            term = expressions.make(t, scope, dice.choice((0, 1, 1, 2)))
            values.append(apply(op, element.at(*read), expressions.tamed(term, scalars.bits(t) - 12)))
            if freedom == "associative" and (t == "bool" or (t in scalars.FLOATS and self.strict)):
                freedom = "ordered"
        return Definition(tuple(written), tuple(values), freedom)

    def mixed(self, func, written, read, scope):
        """An update whose order matters. A tuple's elements read one another's old values."""
        dice, expressions = self.dice, self.expressions
        if len(func.types) > 1 and dice.chance(0.4):
            keeps = expressions.make("bool", scope, 1)
            pairs = [(e.at(*read), expressions.make(e.type, scope, 1)) for e in _elements(func)]
            return Definition(tuple(written), tuple(Node("select", a.type, (keeps, a, b)) for a, b in pairs))
        values = []
        for t in func.types:
            old = expressions.converted(t, dice.choice(_elements(func)).at(*read))
            new = expressions.make(t, scope, dice.randint(0, 2))
            if t == "bool" or dice.chance(0.3):
                values.append(Node("select", t, (expressions.make("bool", scope, 1), old, new)))
            elif t in scalars.FLOATS:
                values.append(apply("sub", new, apply("mul", old, 0.5) if self.strict else old))
            else:
                scaled = apply("div", old, 2) if t in scalars.NO_OVERFLOW else apply("mul", old, const(t, 3))
                values.append(apply("add", scaled, expressions.tamed(new, scalars.bits(t) - 4)))
        return Definition(tuple(written), tuple(values))

    def pure_update(self, func):
        here = func.definitions[0].indices
        return self.mixed(func, here, here, Scope(func.dims))

    def reduction(self, func):
        here = func.definitions[0].indices
        scope = Scope(func.dims, tuple(self.library.new_domain(dims=func.dims).vars))
        if self.dice.chance(0.2):
            return self.mixed(func, here, here, scope)
        return self.accumulated(func, here, here, scope, "associative")

    def along(self, func):
        """Give up one of the Func's Vars for a Domain: its RVar, the scope, and a maker of indices."""
        dice = self.dice
        dim = dice.choice(func.dims)
        dims = tuple(d for d in func.dims if d != dim)
        span = integer(dice.randint(-2, 2)), integer(dice.choice((2, 3, 5, 8, 13, 20)))
        if dim == "x" and dice.chance(0.3):
            span = param(LEFT), param(WIDTH)
        (rvar,) = self.library.new_domain([span], dims).vars
        return var(rvar), Scope(dims, (rvar,)), lambda at: [at if d == dim else var(d) for d in func.dims]

    def scan(self, func):
        r, scope, indices = self.along(func)
        backwards = self.dice.chance(0.3)
        at = apply("sub", integer(9), r) if backwards else r
        combine = self.dice.choice((self.accumulated, self.mixed))
        return combine(func, indices(at), indices(shifted(at, 1 if backwards else -1)), scope)

    def histogram(self, func):
        _, scope, indices = self.along(func)
        bin_ = indices(self.library.data_index(scope, 0, self.dice.choice((1, 3, 7, 15))))
        return self.accumulated(func, bin_, bin_, scope, "associative")

    def scatter(self, func):
        r, scope, indices = self.along(func)
        if self.dice.chance(0.4):
            return self.accumulated(func, indices(r), indices(r), scope, "independent")
        spread = shifted(apply("mul", r, 2), 1), apply("div", r, 2), apply("mod", apply("mul", r, 3), 7)
        at = self.dice.choice((*spread, self.library.data_index(scope, -2, 12)))
        values = tuple(self.expressions.make(t, scope, 1) for t in func.types)
        return Definition(tuple(indices(at)), values)

    def slice_update(self, func):
        _, scope, indices = self.along(func)
        written, read = (indices(integer(self.dice.randint(-1, 4))) for _ in range(2))
        return self.mixed(func, written, read, Scope(scope.dims))
