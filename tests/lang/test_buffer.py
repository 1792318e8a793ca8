import array
import copy
import math
import pickle
import random
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import transpiler
from tests.oracle import with_halide
from transpiler.errors import HalideError
from transpiler.ir.types import BF16, F32, F64, U8
from transpiler.lang.buffer import Buffer, allocate_array, checked_array
from transpiler.lang.types import BFloat, Bool, Float, Int, UInt


def dims(buffer):
    return [(d.min(), d.extent(), d.stride()) for d in map(buffer.dim, range(buffer.dimensions()))]


def block(make=Buffer):
    buffer = make(np.arange(60, dtype=np.int32).reshape(3, 4, 5))
    buffer.set_min([10, -20, 30])
    return buffer


def method_names(module):
    return {name for name in dir(module.Buffer) if name[0] != "_"}


def test_has_every_name_that_halide_has():
    assert with_halide(method_names) <= method_names(transpiler)


def random_view(rng, shape):
    rank = len(shape)
    d = rng.randrange(rank)
    low, extent, _ = shape[d]
    at = rng.randrange(low, low + extent)
    return rng.choice(
        [
            ("cropped", d, at, rng.randint(1, low + extent - at)),
            ("cropped", [(m + e // 2, e - e // 2) for m, e, _ in shape[: d + 1]]),
            ("sliced", d, at) if rank > 1 else ("embedded", 0),
            ("embedded", rng.randint(0, rank), at),
            ("translated", d, rng.randint(-9, 9)),
            ("translated", [rng.randint(-9, 9) for _ in range(d + 1)]),
            ("transposed", d, rng.randrange(rank)),
            ("transposed", rng.sample(range(rank), rank)),
            ("reverse_axes",),
        ]
    )


def chain_of_views(module, seed):
    """What is seen at each step."""
    rng, buffer, seen = random.Random(seed), block(module.Buffer), []
    for _ in range(5):
        method, *args = random_view(rng, dims(buffer))
        buffer = getattr(buffer, method)(*args)
        seen.append((method, args, dims(buffer), np.asarray(buffer).tolist()))
    for query in ("width", "height", "channels", "left", "right", "size_in_bytes", "number_of_elements"):
        seen.append(getattr(buffer, query)())
    return [*seen, buffer[[low + extent - 1 for low, extent, _ in dims(buffer)]]]


def test_chains_of_views_match_halide():
    for seed in range(200):
        assert chain_of_views(transpiler, seed) == with_halide(chain_of_views, seed)


BASE = np.arange(48, dtype=np.int16).reshape(6, 8)


@pytest.mark.parametrize(
    ("source", "strides"),
    [
        (BASE, [1, 8]),
        (np.asfortranarray(BASE), [6, 1]),
        (BASE[::-1, ::-2], [-2, -8]),
        (np.broadcast_to(BASE[0], (6, 8)), [1, 0]),
    ],
)
def test_shares_memory_with_any_layout(source, strides):
    buffer = Buffer(source)
    assert [stride for _, _, stride in dims(buffer)] == strides
    assert buffer[3, 1] == source[1, 3]
    for back in (np.asarray(buffer), np.asanyarray(buffer), np.array(buffer, copy=False)):
        assert back.strides == source.strides
        assert back.ctypes.data == source.ctypes.data
    assert np.array_equal(buffer.cropped([(1, 2), (2, 3)]), source[2:5, 1:3])
    assert np.array_equal(buffer.copy(), source)
    assert not np.shares_memory(np.array(buffer), source)
    assert not np.shares_memory(np.asarray(buffer.copy()), source)


def test_other_sources():
    values = array.array("d", [1, 2])
    Buffer(values)[1] = 5
    assert values[1] == 5
    assert Buffer(b"abc")[2] == 99
    assert Buffer(np.float32(1.5))[()] == 1.5
    assert dims(Buffer(buffer=BASE, name="a", reverse_axes=False)) == [(0, 6, 8), (0, 8, 1)]
    assert dims(Buffer(block())) == [(0, 5, 1), (0, 4, 5), (0, 3, 20)]

    class Tensor:
        def __dlpack__(self, **options):
            return BASE.__dlpack__(**options)

    assert np.shares_memory(Buffer(Tensor()).array, BASE)


def test_memoryview():
    assert memoryview(Buffer(BASE)).tolist() == BASE.tolist()


def test_reshaping_the_source_leaves_the_buffer_alone():
    source = np.zeros((2, 3))
    buffer = Buffer(source)
    source.resize(6)
    np.asarray(buffer).resize(3, 2)
    assert dims(buffer) == [(0, 3, 1), (0, 2, 3)]


def test_allocating_constructors():
    buffer = Buffer(UInt(8), [200, 300], "img")
    assert (buffer.name(), buffer.type(), buffer.all_equal(0)) == ("img", UInt(8), True)
    assert weakref.ref(buffer)() is buffer
    assert dims(Buffer(type=Int(8), sizes=[2, 3, 4], storage_order=[1, 2, 0])) == [
        (0, 2, 12),
        (0, 3, 1),
        (0, 4, 3),
    ]
    interleaved = Buffer.make_interleaved(UInt(8), 4, 5, 3)
    assert dims(interleaved) == dims(interleaved.copy()) == [(0, 4, 3), (0, 5, 12), (0, 3, 1)]
    like = Buffer.make_with_shape_of(block().cropped(0, 11, 2))
    assert dims(like) == [(11, 2, 1), (-20, 4, 2), (30, 3, 8)]
    assert like.name() == like.name() != interleaved.name()


def test_scalar_and_empty():
    scalar = Buffer.make_scalar(Int(64))
    scalar[()] = -(2**63)
    assert (scalar[()], scalar.copy()[[]], scalar.width()) == (-(2**63), -(2**63), 1)
    assert block().sliced(2).sliced(1, -19).sliced(0, 12)[()] == 7
    for empty in (Buffer(UInt(8), [2, 0]), Buffer(np.zeros((0, 2))), block().sliced(2).cropped(1, -16, 0)):
        assert (empty.height(), empty.size_in_bytes(), empty.copy().number_of_elements()) == (0, 0, 0)
        with pytest.raises(IndexError):
            empty[empty.mins]


def test_without_storage():
    query = Buffer.make_bounds_query(UInt(8), [4, 5]).cropped(0, 1, 2).transposed(0, 1)
    assert query.array is None
    assert dims(query) == [(0, 5, 4), (1, 2, 1)]
    with pytest.raises(HalideError, match="no storage"):
        query[0, 1]
    query.allocate()
    assert query[4, 2] == 0
    query.deallocate()
    assert (query.array, query.defined(), query.height()) == (None, True, 2)
    assert not Buffer().defined()
    with pytest.raises(HalideError, match="undefined"):
        Buffer().width()


@pytest.mark.parametrize(
    ("type", "given", "stored"),
    [
        (Bool(), 3, True),
        (UInt(64), 2**64 - 1, 2**64 - 1),
        (Int(8), np.int64(-128), -128),
        (Float(16), 0.1, 0.0999755859375),
        (Float(32), 1e300, math.inf),
        (Float(64), 3, 3.0),
        (BFloat(16), 1 + 2**-8, 1.0),
        (BFloat(16), 1 + 2**-8 + 2**-40, 1 + 2**-7),
        (BFloat(16), -3.4e38, -math.inf),
        (BFloat(16), 2.0**-133, 2.0**-133),
    ],
)
def test_elements(type, given, stored):
    buffer = Buffer(type, [2])
    buffer[1] = given
    assert repr(buffer[1]) == repr(stored)
    assert not buffer.all_equal(given)
    buffer.fill(given)
    assert buffer.all_equal(given)


def test_copy_from_takes_the_overlap():
    target = Buffer(Int(32), [4])
    source = Buffer(np.array([1, 2, 3], np.int32))
    target.copy_from(source.translated(0, 2))
    target.copy_from(source.translated(0, 9))
    assert np.asarray(target).tolist() == [0, 0, 1, 2]
    source.copy_from(source.translated(0, 1))
    assert np.asarray(source).tolist() == [1, 1, 2]


def test_coordinates():
    buffer = block().sliced(2).cropped([(11, 2), (-20, 2)])
    seen = []
    buffer.for_each_element(seen.append)
    assert seen == [[11, -20], [12, -20], [11, -19], [12, -19]]
    assert [buffer.contains(p) for p in ([12, -19], [12], [13], [])] == [True, True, False, True]
    assert (buffer.top(), buffer.bottom()) == (-20, -19)


def test_dirty_flags():
    buffer = Buffer(UInt(8), [1])
    assert not buffer.host_dirty()
    buffer[0] = 1
    buffer.set_device_dirty()
    assert buffer.host_dirty() and buffer.device_dirty()
    assert buffer.copy_to_host() == 0
    assert not buffer.device_dirty()


def test_python_copies_are_new_buffers():
    buffer = block()
    buffer.parameter = object()
    for other in (copy.copy(buffer), copy.deepcopy(buffer), pickle.loads(pickle.dumps(buffer))):
        assert (other.parameter, other.type(), other[11, -20, 31]) == (None, Int(32), 21)
        assert not other.same_as(buffer)


@pytest.mark.parametrize(
    ("mistake", "builtin", "message"),
    [
        (lambda b: b[9, -20, 30], IndexError, "Coordinate 9 is out of bounds in dimension 0"),
        (lambda b: b.__setitem__((10, -20, 33), 1), IndexError, "dimension 2"),
        (lambda b: b[10, -20], ValueError, "2 coordinates"),
        (lambda b: b.__setitem__(slice(None), 1), TypeError, "integer coordinates"),
        (lambda b: b.fill(2**31), ValueError, "cannot hold"),
        (lambda b: b.fill(1.5), ValueError, "cannot hold"),
        (lambda b: b.fill("1"), TypeError, "must be a number"),
        (lambda b: b.crop([(10, 2), (-21, 2)]), IndexError, "Cannot crop dimension 1"),
        (lambda b: b.crop(0, 11, 5), IndexError, "Cannot crop"),
        (lambda b: b.crop([1, 2]), TypeError, "pairs"),
        (lambda b: b.slice(0, 15), IndexError, "out of bounds"),
        (lambda b: b.dim(-1), IndexError, "no dimension -1"),
        (lambda b: b.set_min([2**31 - 3]), ValueError, "int32"),
        (lambda b: b.translate(1, -(2**31)), ValueError, "int32"),
        (lambda b: b.transpose([0, 0, 1]), ValueError, "once"),
        (lambda b: b.copy_from(Buffer(UInt(8), [1, 1, 1])), ValueError, "same type"),
        (lambda b: Buffer(b"abc").cropped(0, 1, 1).fill(0), ValueError, "read-only"),
        (lambda b: Buffer(UInt(8), 3), TypeError, "list of integers"),
        (lambda b: Buffer(UInt(8)), TypeError, "no form"),
        (lambda b: Buffer(UInt(8), [2, 2], [0, 0]), ValueError, "storage order"),
    ],
)
def test_mistakes_are_refused_and_change_nothing(mistake, builtin, message):
    buffer = block()
    with pytest.raises(HalideError, match=message) as caught:
        mistake(buffer)
    assert isinstance(caught.value, builtin)
    assert caught.value.location.file == __file__
    assert dims(buffer) == dims(block())
    assert np.array_equal(buffer, block())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: np.zeros(2, complex), "dtype complex128"),
        (lambda: np.zeros(2, np.dtype("i4").newbyteorder()), "byte order"),
        (lambda: np.zeros(9, np.uint8)[1:].view(np.int32), "misaligned"),
        (lambda: np.zeros(3, "i4,u1")["f0"], "not a multiple"),
        (lambda: np.broadcast_to(np.uint8(0), (2**31,)), "extent 2147483648"),
        (lambda: as_strided(np.zeros(1, np.uint8), (2,), (2**31,)), "beyond int32"),
        (lambda: np.ma.zeros(2), "masked"),
        (lambda: [1, 2], "type list"),
        (lambda: None, "NoneType"),
    ],
)
def test_unfit_arrays(make, message):
    with pytest.raises(HalideError, match=message):
        checked_array(make())


def test_checked_array():
    assert checked_array(Buffer(BFloat(16), [2]))[1] is BF16
    one, dtype = checked_array(np.ones(4)[:: 2**40])
    assert (one.tolist(), one.strides, dtype) == ([1.0], (8,), F64)


def test_allocate_array():
    assert allocate_array(F32, [3, 2]).strides == (12, 4)
    for width in range(1000, 1010):
        large = allocate_array(F32, [width, 7])
        assert (large.shape, large.ctypes.data % 64, large.flags.c_contiguous) == ((7, width), 0, True)
    for extents, message in [
        ([-1, -1], "cannot have extents"),
        ([2**31], "cannot have extents"),
        ([2**16, 2**16, 2], "stride"),
        ([2**31 - 1, 2**31 - 1], "Cannot allocate"),
        ([1] * 99, "Cannot allocate"),
    ]:
        with pytest.raises(HalideError, match=message):
            allocate_array(U8, extents)
