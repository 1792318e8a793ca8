"""The loops of one stage, and random directives that are legal on them."""

from dataclasses import dataclass, replace

_VECTOR_WIDTHS = {2: 1, 3: 1, 4: 3, 5: 1, 8: 5, 12: 1, 16: 5, 24: 0.3, 32: 4, 64: 1.5}
# These compute or read beyond the region that is needed.
_ENLARGING = ("RoundUp", "PredicateLoads", "PredicateStores", "RoundUpAndBlend", "ShiftInwardsAndBlend")


@dataclass(eq=False)
class Loop:
    name: str | None  # None when the directive made one up
    axis: str  # the dimension that it came from: x, y, c, u (of an rfactor) or r
    extent: int | None = None  # when that is a constant
    kind: str = "serial"
    is_inner: bool = False  # it came from the inside of a split
    is_whole: bool = True  # it was never split or fused
    gpu: str = ""  # "block" or "thread", for a parallel loop on a GPU

    @property
    def reduces(self):
        return self.axis == "r"


class Stage:
    """A definition, as scheduling sees it."""

    def __init__(self, handle, loops, calls, size, is_update=False, freedom="ordered"):
        self.handle = handle  # the source text that directives are called on
        self.loops = loops  # innermost first
        self.calls = calls  # name -> the number of loads from it
        self.size = size  # in nodes
        self.is_update = is_update
        self.freedom = freedom
        self.directives = []
        self.enlarges = False
        self.hosts = True  # other Funcs may be computed in its loops

    def has(self, kind):
        return any(loop.kind == kind for loop in self.loops)


class LoopScheduler:
    """Transforms a Stage at random. `room` is how many times its body may be replicated."""

    def __init__(self, dice, numbers, stage, room, may_enlarge):
        self.dice, self.numbers, self.stage = dice, numbers, stage
        self.loops = stage.loops
        self.room, self.may_enlarge = room, may_enlarge
        self.is_atomic = False

    def run(self, gently):
        """`gently` keeps the loops in their natural order, in which windows slide."""
        dice = self.dice
        steps = {self.split: 5, self.tile: 2, self.reorder: 3, self.fuse: 1.5}
        for _ in range(dice.choice((0, 0, 0, 1) if gently else (0, 0, 1, 1, 2, 3, 4))):
            (self.split if gently else dice.weighted(steps))()
        for step, probability in ((self.unroll, 0.3), (self.vectorize, 0.7), (self.parallel, 0.3)):
            if dice.chance(probability):
                step()
        if self.serial() and dice.chance(0.08):
            policy = dice.choice(("Never", "Never", "Auto"))
            self.emit("partition", dice.choice(self.serial()).name, f"hl.Partition.{policy}")

    def emit(self, method, *args):
        text = ", ".join(str(arg) for arg in args if arg is not None)
        self.stage.directives.append(f"{method}({text})")

    def serial(self):
        return [loop for loop in self.loops if loop.kind == "serial" and loop.name]

    def tail(self, loops, is_last=False):
        """The text of a TailStrategy for splitting these loops, or None for the default."""
        stage = self.stage
        tails = {None: 6, "GuardWithIf": 3, "Predicate": is_last and 1}
        if not any(loop.reduces for loop in loops):
            outermost = not any(loop.is_inner for loop in loops)
            tails["ShiftInwards"] = not stage.is_update and 2
            tails["RoundUp"] = self.may_enlarge and (outermost or not stage.is_update) and 2
            if self.may_enlarge and is_last and all(loop.is_whole for loop in self.loops):
                tails |= dict.fromkeys(_ENLARGING[1:], 1)
        tail = self.dice.weighted(tails)
        stage.enlarges |= tail in _ENLARGING
        stage.hosts &= tail not in _ENLARGING[1:]
        return tail and f"hl.TailStrategy.{tail}"

    def divide(self, loop, factor):
        number = next(self.numbers)
        extent = loop.extent and -(-loop.extent // factor)
        outer = replace(loop, name=f"{loop.axis}o{number}", extent=extent, is_whole=False)
        inner = replace(outer, name=f"{loop.axis}i{number}", extent=factor, is_inner=True)
        at = self.loops.index(loop)
        self.loops[at : at + 1] = [inner, outer]
        return outer, inner

    def factor(self, loop):
        return self.dice.choice((1, 2, 3, 4, 7, 8, 16, 32, 48) if loop.axis == "x" else (1, 2, 2, 3, 4, 5))

    def split(self):
        if self.loops:
            loop = self.dice.choice(self.loops)
            factor, tail = self.factor(loop), self.tail([loop])
            outer, inner = self.divide(loop, factor)
            self.emit("split", loop.name, outer.name, inner.name, factor, tail)

    def tile(self):
        pure = [loop for loop in self.loops if not loop.reduces]
        if len(pure) < 2:
            return
        at = self.dice.randrange(len(pure) - 1)
        pair = pure[at : at + 2]
        factors, tail = [self.factor(loop) for loop in pair], self.tail(pair)
        (xo, xi), (yo, yi) = map(self.divide, pair, factors)
        self.place([xi, yi, xo, yo])
        self.emit("tile", *(loop.name for loop in (*pair, xo, yo, xi, yi)), *factors, tail)

    def place(self, order):
        """Put these loops, in this order, in the places that they hold between them."""
        for at, loop in zip(sorted(map(self.loops.index, order)), order, strict=True):
            self.loops[at] = loop

    def reorder(self):
        if len(self.loops) < 2:
            return
        reducing = [loop for loop in self.loops if loop.reduces]
        self.dice.shuffle(self.loops)
        if self.stage.freedom == "ordered":
            self.place(reducing)
        self.emit("reorder", *(loop.name for loop in self.loops))

    def fuse(self):
        pairs = [(a, b) for a, b in zip(self.loops, self.loops[1:], strict=False) if a.reduces == b.reduces]
        if not pairs:
            return
        inner, outer = self.dice.choice(pairs)
        name, extent = f"{inner.axis}t{next(self.numbers)}", inner.extent and outer.extent
        fused = Loop(name, inner.axis, extent and inner.extent * outer.extent, is_whole=False)
        fused.is_inner = inner.is_inner or outer.is_inner
        at = self.loops.index(inner)
        self.loops[at : at + 2] = [fused]
        self.emit("fuse", inner.name, outer.name, name)

    def mark(self, method, loop, factor):
        """Apply unroll or vectorize to a whole loop if it is short enough, else to a part split from it."""
        longest = 64 if method == "vectorize" else min(self.room, 8)
        if loop.extent and 1 < loop.extent <= longest and self.dice.chance(0.7):
            self.emit(method, loop.name)
            loop.kind = method
            return loop
        tail = self.tail([loop], is_last=method == "vectorize")
        outer, inner = self.divide(loop, factor)
        if self.dice.chance(0.7):
            self.emit(method, loop.name, factor, tail)
            outer.name, inner.name = loop.name, None
        else:
            self.emit("split", loop.name, outer.name, inner.name, factor, tail)
            self.emit(method, inner.name)
        inner.kind = method
        return inner

    def unroll(self):
        if self.serial() and self.room >= 2:
            loop = self.dice.choice(self.serial())
            self.room //= self.mark("unroll", loop, self.dice.randint(2, min(self.room, 4))).extent

    def concurrent(self, loops):
        """One of these loops whose iterations may run at once, made atomic if it takes that."""
        freedom = self.stage.freedom
        if freedom == "ordered" or self.dice.chance(0.3):
            loops = [loop for loop in loops if not loop.reduces]
        if not loops:
            return None
        loop = self.dice.choice(loops)
        if loop.reduces and freedom == "associative" and not self.is_atomic:
            self.emit("atomic")
            self.is_atomic, self.stage.hosts = True, False
        return loop

    def vectorize(self):
        dice, serial = self.dice, self.serial()
        along_x = [loop for loop in serial if loop.axis == "x"][:1]
        loop = self.concurrent(
            along_x if along_x and dice.chance(0.8 if self.stage.freedom == "ordered" else 0.5) else serial
        )
        if loop:
            width = dice.weighted(_VECTOR_WIDTHS) if loop.axis == "x" else dice.choice((2, 3, 4, 8))
            self.mark("vectorize", loop, width)

    def parallel(self):
        if any("Blend" in directive for directive in self.stage.directives):
            return  # a blend rewrites its neighbour's elements
        vector = max((i for i, loop in enumerate(self.loops) if loop.kind == "vectorize"), default=-1)
        outside = [loop for loop in self.loops[vector + 1 :] if loop.kind == "serial"]
        loop = self.concurrent(outside[-1:] if self.dice.chance(0.6) else outside)
        if loop and self.dice.chance(0.7):
            self.emit("parallel", loop.name)
            loop.kind = "parallel"
        elif loop:
            factor = self.dice.randint(2, 4)
            self.emit("parallel", loop.name, factor, self.tail([loop]))
            outer, inner = self.divide(loop, factor)
            outer.name, outer.kind, inner.name = loop.name, "parallel", None
