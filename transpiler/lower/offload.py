"""Takes the loops that run on another processor out of the host's body, and leaves calls in their place."""

from dataclasses import dataclass, replace

from ..errors import HalideError
from ..ir import build, index
from ..ir.cfunction import WORLD, CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import (
    Allocate,
    Assign,
    Body,
    Comment,
    If,
    Let,
    Offload,
    Stmt,
    check_status,
    free_in,
    is_pointer,
    walk,
    written_by,
)
from ..ir.types import I32
from .layout import Layout


@dataclass
class Extracted:
    """The host passes each array's first element, that one's offset and the array's bytes, then `scalars`."""

    name: str
    stage: Comment
    arrays: list[Variable]
    written: set[Variable]
    scalars: list[Variable]
    body: Body


def _moved_in(declaration: Stmt, variable: Variable, body: Body) -> Body | None:
    """The body with the declaration inside the one offloaded statement that uses it, if only one does."""
    users = [i for i, stmt in enumerate(body) if variable in free_in([stmt])]
    if len(users) != 1:
        return None
    user = body[users[0]]
    if isinstance(user, Offload):
        user = replace(user, body=[declaration, *user.body])
    elif isinstance(user, If) and variable not in free_in([replace(user, then=[])]):
        if (then := _moved_in(declaration, variable, user.then)) is None:
            return None
        user = replace(user, then=then)
    else:
        return None
    return [*body[: users[0]], user, *body[users[0] + 1 :]]


def with_private_storage(body: Body) -> Body:
    """Arrays and windows that the host never touches are declared on the other side."""
    result: Body = []
    for stmt in body[::-1]:
        stmt = stmt if isinstance(stmt, Offload) else stmt.changed(body=with_private_storage)
        own = (
            stmt.pointer
            if isinstance(stmt, Allocate)
            else stmt.variable
            if isinstance(stmt, Let) and stmt.mutable
            else None
        )
        result = (own and _moved_in(stmt, own, result)) or [stmt, *result]
    return result


def _refuse_shared_state(stmt: Offload, free: set[Variable]) -> None:
    slid = [s.variable for s in walk(stmt.body) if isinstance(s, Assign) and s.variable in free]
    foreign = [v for v in free if v.type.kind in ("opaque", "handle") and not isinstance(v.source, Layout)]
    if slid or foreign:
        name = min(variable.name for variable in slid or foreign)
        raise HalideError(
            f"{stmt.stage.text} cannot run on another processor, since it shares {name} with the host.",
            "store what it computes inside the offloaded loop."
            if slid
            else "keep memoize, handles and profiles on the host.",
            stmt.location,
        )


class Extractor:
    def __init__(self, prefix: str) -> None:
        self.found: list[Extracted] = []
        self._prefix = prefix

    def body(self, body: Body) -> Body:
        return [
            part
            for stmt in body
            for part in (self._call(stmt) if isinstance(stmt, Offload) else [stmt.changed(body=self.body)])
        ]

    def _call(self, stmt: Offload) -> Body:
        free = free_in(stmt.body) - {WORLD}
        _refuse_shared_state(stmt, free)
        ordered = sorted(free, key=lambda variable: (variable.name, variable.owner))
        arrays, scalars = ([v for v in ordered if is_pointer(v) == wanted] for wanted in (True, False))
        name = f"{self._prefix}_kernel{len(self.found)}"
        self.found.append(Extracted(name, stmt.stage, arrays, written_by(stmt.body), scalars, stmt.body))
        args: list[Node] = []
        for array in arrays:
            least, most = array.source.offsets()
            count = index.maximum(index.extent(least, most), index.ZERO)
            size = index.scaled(count, array.source.element.bytes).called(f"{array.name}_bytes")
            args += build.address(array, least.called(f"{array.name}_first")), least, size
        call = CFunction(name, I32, tuple(arg.type for arg in (*args, *scalars)), pure=False)(*args, *scalars)
        status = Variable(f"{stmt.stage.func}_status", I32)
        return check_status(
            status,
            call,
            "The DSP returned ",
            status,
            f" when asked to compute {stmt.stage.text}.",
            at=stmt.location,
        )
