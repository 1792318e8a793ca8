"""Random numbers as a hash of where they are drawn."""

from ..ir import build
from ..ir.node import Node
from ..ir.term import Term
from ..ir.types import U32
from .definition import expansion


@expansion
def scramble(x: Term) -> Term:
    """A permutation in which each input bit affects every output bit.

    The multipliers are the first 32 bits of the fractional parts of the square roots of 3 and 11.
    """
    x = (x ^ x >> 16) * 0xBB67AE85
    x = (x ^ x >> 14) * 0x510E527F
    return x ^ x >> 16


def random_bits(call: int, definition: int, point: tuple[Node, ...]) -> Node:
    state = scramble(scramble(Term(build.const(U32, call + 1))) + definition)
    # The first coordinate changes fastest, so it goes in last and the rest leaves the inner loop.
    for coordinate in point[::-1]:
        state = (state + Term(coordinate).to(U32) * 0x9E3779B9).apply("scramble")
    return state.node
