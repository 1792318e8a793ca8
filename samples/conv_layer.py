"""A quantised 3x3 convolution layer with bias and ReLU: uint8 activations, int8 weights.

Activations are indexed [channel, x, y] and come with a border of one pixel. Weights are packed for
dot-product instructions: [input channel % GROUP, output channel, input channel / GROUP, x, y].
"""

from samples.common import Built, Language, Target, declare_interleaved

CHANNELS = 32
GROUP = 4
SHIFT = 11


def build(hl: Language, target: Target) -> Built:
    activations = hl.ImageParam(hl.UInt(8), 3, "activations")
    weights = hl.ImageParam(hl.Int(8), 5, "weights")
    bias = hl.ImageParam(hl.Int(32), 1, "bias")
    c, x, y, ci, xi = (hl.Var(name) for name in ("c", "x", "y", "ci", "xi"))
    total, layer = hl.Func("total"), hl.Func("layer")

    tap = hl.RDom([(0, GROUP), (0, CHANNELS // GROUP), (0, 3), (0, 3)], "tap")
    member, group, dx, dy = tap.x, tap.y, tap.z, tap.w
    activation = activations[GROUP * group + member, x + dx, y + dy]
    total[c, x, y] = bias[c]
    total[c, x, y] += hl.i32(activation) * hl.i32(weights[member, c, group, dx, dy])
    layer[c, x, y] = hl.u8_sat((total[c, x, y] + (1 << (SHIFT - 1))) >> SHIFT)

    declare_interleaved(activations, CHANNELS)
    declare_interleaved(layer.output_buffer(), CHANNELS)
    declare_interleaved(weights, GROUP)
    # Eight accumulators stay in registers, and a vectorised `member` asks for dot products.
    lanes = target.natural_vector_size(hl.Int(32))
    layer.bound(c, 0, CHANNELS).tile(c, x, ci, xi, 2 * lanes, 4).vectorize(ci).unroll(xi).parallel(y)
    total.compute_at(layer, c).vectorize(c, lanes).unroll(c).unroll(x)
    accumulate = total.update().reorder(member, c, x, group, dx, dy)
    accumulate.atomic().vectorize(member).vectorize(c, lanes).unroll(c).unroll(x)
    return layer, [activations, weights, bias]
