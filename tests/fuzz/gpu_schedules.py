"""Random legal schedules that put stages on a GPU, among others that stay on the host."""

import math

from .loop_nests import LoopScheduler
from .schedules import Scheduler

MAX_THREADS = 128


def random_gpu_schedule(dice, case):
    return tuple(GpuScheduler(dice, case).run())


class GpuLoops(LoopScheduler):
    """`around` is the innermost kind of GPU loop that the stage is in: "", "block" or "thread"."""

    def __init__(self, around, may_launch, *args):
        super().__init__(*args)
        self.around, self.may_launch = around, may_launch

    def parallel(self):
        """Takes the place of the host's threads."""

    def run(self, gently):
        dice = self.dice
        if not self.around and not (self.may_launch and dice.chance(0.8)):
            super().run(gently)
            if dice.chance(0.3) and not self.stage.hosts:
                super().parallel()
        elif not self.around and dice.chance(0.4) and self.gpu_tile():
            pass
        else:
            super().run(gently)
            if self.around != "thread" and not any("Blend" in each for each in self.stage.directives):
                self.spread()

    def gpu_tile(self):
        dice, pure = self.dice, [loop for loop in self.loops if not loop.reduces]
        if not pure:
            return False
        chosen = pure[: dice.randint(1, min(len(pure), 3))]
        if not chosen[0].extent and dice.chance(0.4):
            width = dice.choice((2, 4, 4, 8, 3))
            self.mark("vectorize" if dice.chance(0.8) or self.room < width else "unroll", chosen[0], width)
            chosen[0] = next(
                each for each in self.loops if each.axis == chosen[0].axis and each.kind == "serial"
            )
            if any("Blend" in each for each in self.stage.directives):
                return True
        sizes = [dice.choice((1, 2, 4, 5, 8, 16) if i == 0 else (1, 2, 3)) for i in range(len(chosen))]
        tail = self.tail(chosen)
        blocks, threads = zip(*map(self.divide, chosen, sizes), strict=True)
        self.place([*threads, *blocks])
        self.emit("gpu_tile", *(loop.name for loop in (*chosen, *blocks, *threads)), *sizes, tail)
        for loop in (*blocks, *threads):
            loop.kind, loop.gpu = "parallel", "block" if loop in blocks else "thread"
        return True

    def candidates(self):
        """Outermost first."""
        vector = max((i for i, loop in enumerate(self.loops) if loop.kind == "vectorize"), default=-1)
        return [loop for loop in self.loops[vector + 1 :][::-1] if loop.kind == "serial" and loop.name]

    def spread(self):
        dice, threads = self.dice, []
        if dice.chance(0.07):
            self.emit("gpu_single_thread")
            for loop in self.loops:
                loop.gpu = "thread"
            return
        if self.candidates() and dice.chance(0.6):
            loop, factor = dice.choice(self.candidates()), dice.choice((2, 3, 4, 8))
            tail = self.tail([loop])
            outer, inner = self.divide(loop, factor)
            self.emit("split", loop.name, outer.name, inner.name, factor, tail)
        counts = {"block": 3 * bool(self.around), "thread": 0}
        for loop in self.candidates():
            is_short = loop.extent and loop.extent * math.prod(threads) <= MAX_THREADS
            is_thread = (is_short and dice.chance(0.7)) or dice.chance(0.6 if self.around else 0.05)
            level = "thread" if is_thread else None if threads else "block"
            if level and counts[level] < 3 and dice.chance(0.85) and self.concurrent([loop]):
                self.emit(f"gpu_{level}s", loop.name)
                loop.kind, loop.gpu, counts[level] = "parallel", level, counts[level] + 1
                threads += [loop.extent or 8] * (level == "thread")


class GpuScheduler(Scheduler):
    @staticmethod
    def around(unit):
        levels = {level.gpu for level in unit.site} - {""}
        return "thread" if levels - {"block"} else "block" if levels else ""

    def loop_scheduler(self, unit, *args):
        # A launch for every point would take too long.
        return GpuLoops(self.around(unit), len(unit.site) < 2, self.dice, self.numbers, *args)

    def arrange_storage(self, unit, may_enlarge):
        super().arrange_storage(unit, may_enlarge)
        if any(level.gpu in ("block", "thread") for level in unit.site) and self.dice.chance(0.2):
            unit.lines.append(
                f"{unit.name}.store_in(hl.MemoryType.{self.dice.choice(('GPUShared', 'Heap'))})"
            )

    def fuse_with_sibling(self, unit):
        is_alone = any("single_thread" in d for each in self.units for s in each.stages for d in s.directives)
        return not is_alone and super().fuse_with_sibling(unit)

    def prefetch(self, unit):
        """A kernel has none."""
