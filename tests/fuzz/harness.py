"""Runs a rendered pipeline in the JIT and compares. Needs only NumPy: JIT repros include this text."""

import numpy as np


class Mismatch(Exception):
    pass


def strides_of(layout, extents):
    order = list(range(len(extents)))
    if layout == "fortran":
        order.reverse()
    elif layout == "interleaved":
        order = order[-1:] + order[:-1]
    strides, step = [0] * len(extents), 2 if layout == "stepped" else 1
    for axis in order:
        flipped = (layout, axis) in (("flipped", 0), ("flipped_rows", 1))
        strides[axis] = -step if flipped else step
        step = step * extents[axis] + (3 if layout == "padded" else 0)
    return strides


class Storage:
    """The smallest block of memory that holds a buffer in its layout, with `margin` elements either side."""

    def __init__(self, spec, is_output, margin=0, page_edge=None):
        """With a `page_edge`, "start" or "end", the block meets a page's, which an emulator guards."""
        self.spec, self.is_output = spec, is_output
        values = spec["values"]
        self.strides = strides_of(spec["layout"], values.shape)
        reaches = [stride * (extent - 1) for stride, extent in zip(self.strides, values.shape, strict=True)]
        self.offset = (margin - sum(r for r in reaches if r < 0)) * values.itemsize
        self.filler = 1 if values.dtype == bool else 0x5A
        size = (sum(map(abs, reaches)) + 1 + 2 * margin) * values.itemsize
        self.block = np.full(size + 4096 * bool(page_edge), self.filler, np.uint8)
        if page_edge:
            start = -(self.block.ctypes.data + size * (page_edge == "end")) % 4096
            self.block = self.block[start : start + size]
        self.view = self.view_of(self.block)
        self.view[...] = values
        if is_output:  # so that an element left unwritten is wrong
            bits = self.view if values.dtype == bool else self.view.view(f"u{values.itemsize}")
            np.invert(bits, out=bits)

    def view_of(self, block):
        values = self.spec["values"]
        strides = [stride * values.itemsize for stride in self.strides]
        return np.ndarray(values.shape, values.dtype, block, self.offset, strides)

    def buffer(self, hl):
        # Halide knows uint64 only as `unsigned long long`.
        respell = hl.__name__ == "halide" and self.view.dtype == np.uint64
        buffer = hl.Buffer((self.view.view(np.ulonglong) if respell else self.view).T)
        if self.spec["mins"]:
            buffer.set_min(self.spec["mins"])
        return buffer

    def verify(self, strict):
        name, want, got = self.spec["name"], self.spec["values"], self.view
        wrong = got.view(f"u{got.itemsize}") != want.view(f"u{got.itemsize}")
        if want.dtype.kind == "f":
            wrong = wrong & ~(np.isnan(got) & np.isnan(want)) if strict else got != want
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0])
            where = [int(i) + low for i, low in zip(at, self.spec["mins"], strict=True)]
            raise Mismatch(
                f"{'wrong value' if self.is_output else 'input changed'}: {name}{where} is {got[at]!s}, "
                f"not {want[at]!s} ({wrong.sum()} of {list(want.shape)} differ)"
            )
        rest = self.block.copy()
        self.view_of(rest)[...] = np.full(want.itemsize, self.filler, np.uint8).view(want.dtype)[0]
        if (rest != self.filler).any():
            raise Mismatch(f"stray write: outside the elements of {name}")


def check_jit(hl, build, runs, target):
    pipeline, arguments = build(hl)
    for number, run in enumerate(runs):
        is_native = target.startswith(("host", "x86-64"))
        placing = (
            {"margin": 64} if is_native else {"page_edge": ("end", "start")[(number + len(arguments)) % 2]}
        )
        inputs = [Storage(spec, False, **placing) for spec in run["inputs"]]
        outputs = [Storage(spec, True, **placing) for spec in run["outputs"]]
        values = {storage.spec["name"]: storage.buffer(hl) for storage in inputs} | run["params"]
        for name, argument in arguments.items():
            argument.set(values[name])
        buffers = [storage.buffer(hl) for storage in outputs]
        pipeline.realize(buffers if len(buffers) > 1 else buffers[0], hl.Target(target))
        for storage in outputs + inputs:
            storage.verify("strict_float" in target)
