"""A 3x3 mean as a generator: python mean.py -e c_source,h target=arm-32-noos-no_neon"""

import transpiler as hl

x, y = hl.vars("x y")


@hl.generator(name="mean")
class Mean:
    rounds = hl.GeneratorParam(True)
    image = hl.InputBuffer(hl.UInt(8), 2)
    smooth = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(self) -> None:
        padded = hl.BoundaryConditions.repeat_edge(self.image)
        self.row_sum = row_sum = hl.Func("row_sum")
        row_sum[x, y] = hl.u16(padded[x - 1, y]) + padded[x, y] + padded[x + 1, y]
        total = row_sum[x, y - 1] + row_sum[x, y] + row_sum[x, y + 1]
        self.smooth[x, y] = hl.u8((total + (4 if self.rounds else 0)) / 9)

    def schedule(self) -> None:
        # The window slides down the image, so each row's sums are computed once and only four rows are kept.
        lanes = self.natural_vector_size(hl.UInt(8))
        self.smooth.vectorize(x, lanes)
        self.row_sum.store_root().compute_at(self.smooth, y).vectorize(x, lanes)


if __name__ == "__main__":
    hl.main()
