"""Stages that a C function computes. Given inputs without memory, it says what it needs of them."""

from collections.abc import Callable

from ..ir import build, index
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Body, Describe, Let, check_status
from ..ir.types import DESCRIPTOR, I32, INDEX, POINTER, DType, stored_as
from .buffers import BufferArgument
from .graph import Producer, Source
from .layout import Layout
from .scopes import Region

_NULL = build.intrinsic("NULL", POINTER)


def _dtypes(source: Source) -> list[DType]:
    return [source.parameter.dtype] if isinstance(source, BufferArgument) else source.dtypes


def describe(name: str, dtype: DType, pointer: Node, shape: tuple[Node, ...]) -> Describe:
    return Describe(Variable(f"{name}_view", DESCRIPTOR), dtype, pointer, shape)


def _invoke(
    producer: Producer, inputs: Callable[[Source], list[Describe]], outputs: list[Describe], purpose: str
) -> Body:
    extern = producer.function.extern
    assert extern is not None
    body: Body = []
    args: list[Node] = []
    for argument in producer.extern_arguments:
        if isinstance(argument, Node):
            args.append(
                build.reinterpret(stored_as(argument.type), argument)
                if build.is_half(argument.type)
                else argument
            )
        else:
            views = inputs(argument)
            body += views
            args += [view.variable for view in views]
    args += [view.variable for view in outputs]
    function = CFunction(
        extern.symbol, I32, tuple(arg.type for arg in args), source=extern.source, pure=False
    )
    result = Variable(f"{producer.name}_result", I32)
    return [
        *body,
        *outputs,
        *check_status(
            result,
            function(*args),
            *(
                f"The extern stage {extern.symbol} returned ",
                result,
                f" when asked {purpose} {producer.name}.",
            ),
            at=producer.function.location,
        ),
    ]


def query_extern(producer: Producer, region: Region) -> tuple[Body, dict[Source, Region]]:
    """Asks the function which region of each input it needs."""
    answers: dict[Source, list[Describe]] = {}
    nowhere = Variable("no_memory", POINTER)

    def blank(source: Source) -> list[Describe]:
        views = [
            describe(source.name, dtype, nowhere, (index.ZERO,) * 3 * source.rank)
            for dtype in _dtypes(source)
        ]
        answers.setdefault(source, []).extend(views)
        return views

    shape = tuple(part for lo, hi in region for part in (lo, index.extent(lo, hi), index.ZERO))
    body = _invoke(
        producer,
        blank,
        [describe(producer.name, t, nowhere, shape) for t in producer.dtypes],
        "for the bounds of",
    )
    regions: dict[Source, Region] = {}
    for source, views in answers.items():
        regions[source] = []
        for d in range(source.rank):
            mins, extents = (
                [
                    build.cast(INDEX, build.intrinsic(f"{{}}->dim[{d}].{part}", I32, view.variable))
                    for view in views
                ]
                for part in ("min", "extent")
            )
            lo, hi = (index.coordinate(f"{source.name}_wanted_{end}{d}") for end in ("min", "max"))
            body += [
                Let(lo, index.minimum(*mins)),
                Let(hi, index.maximum(*map(index.last, mins, extents, strict=True))),
            ]
            regions[source].append((lo, hi))
    return [Let(nowhere, _NULL), *body], regions


def call_extern(producer: Producer, region: Region, layouts: Callable[[Source], list[Layout]]) -> Body:
    def whole(source: Source) -> list[Describe]:
        return [describe(source.name, x.dtype, x.pointer, x.shape()) for x in layouts(source)]

    outputs = []
    for layout in layouts(producer):
        shape = tuple(
            p
            for (lo, hi), s in zip(region, layout.strides, strict=True)
            for p in (lo, index.extent(lo, hi), s)
        )
        corner = build.address(layout.pointer, layout.offset([lo for lo, _ in region]))
        outputs.append(describe(producer.name, layout.dtype, corner, shape))
    return _invoke(producer, whole, outputs, "to compute")
