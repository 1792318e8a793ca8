"""Calling C: scalar functions inside an Expr, and stages that a C function computes."""

import enum
import re
from collections.abc import Sequence
from typing import Any

from ..errors import HalideError, user_location
from ..ir import build
from ..ir.cfunction import CFunction
from ..ir.node import Node
from ..ir.types import DESCRIPTOR, HANDLE, I32, DType, c_name
from ..program import revision
from ..program.directives import require_invariant
from ..program.function import ExternDefinition, Function
from ..program.parameter import MAX_DIMENSIONS, BufferParameter
from ..target import DeviceAPI
from .buffer import Buffer
from .calls import parameter_of
from .expr import Expr, ExprLike, beside, to_node, wrap
from .params import ImageParam
from .spelling import as_list, in_order
from .stage import Scheduling, function_of
from .types import value_type
from .variables import implicit_variables, loop_variable
lazy from .c_signatures import Signature, read_signature


class NameMangling(enum.Enum):
    """How an extern function is named for the linker. Only C's way is supported."""

    Default = 0
    C = 1
    CPlusPlus = 2


def _normalized(source: str) -> str:
    if not isinstance(source, str):
        raise HalideError(f"C source must be a str, not a {type(source).__name__}.", "read the file first.")
    return source.removeprefix("\ufeff").replace("\r\n", "\n").strip()


class ExternFunction:
    """A C function of scalars, for use inside an Expr: `ExternFunction(source[, name])(x, y)`.

    `source` defines or declares it; without a name, its last function is meant. Unless `pure` is false, the
    result must depend on the arguments alone.
    """

    def __init__(self, source: str, name: str | None = None, pure: bool = True) -> None:
        source = _normalized(source)
        name, signature = read_signature(source, name)
        types = [
            t for t in (signature.result, *signature.parameters) if t is not None and t is not DESCRIPTOR
        ]
        if len(types) <= len(signature.parameters):
            raise HalideError(
                f"The C function {name} must take and return only numbers and pointers.",
                "use bool, float, double or the types of stdint.h; for buffers use Func.define_extern.",
            )
        self._function = CFunction(name, types[0], tuple(types[1:]), source, pure)

    def __call__(self, *args: ExprLike) -> Expr:
        function = self._function
        if len(args) != len(function.parameters):
            raise HalideError(
                f"The C function {function.name} takes {len(function.parameters)} arguments, "
                f"but got {len(args)}.",
                f"pass values of {', '.join(map(str, function.parameters)) or 'nothing'}.",
            )
        nodes = [beside(arg, dtype) for arg, dtype in zip(args, function.parameters, strict=True)]
        for position, (node, dtype) in enumerate(zip(nodes, function.parameters, strict=True)):
            if not _may_pass(node, dtype):
                raise HalideError(
                    f"Argument {position} of the C function {function.name} is {dtype}, "
                    f"but {node!r} is {node.type}.",
                    "convert it with hl.cast.",
                )
        return wrap(function(*map(build.cast, function.parameters, nodes, strict=True)))


def _may_pass(node: Node, dtype: DType) -> bool:
    """Any number may become a float, but an integer parameter must hold the value exactly."""
    if HANDLE in (node.type, dtype):
        return node.type is dtype
    if dtype.is_float:
        return True
    return (
        build.represents(dtype, node.value) if node.is_const else not node.type.is_float and node.fits(dtype)
    )


class ExternFuncArgument:
    """An argument of an extern stage: a Func, a Buffer, an ImageParam or an Expr."""

    def __init__(self, value: Any = None) -> None:
        self.value: Node | Function | BufferParameter | None
        if value is None:
            self.value = None
        elif isinstance(value, ExternFuncArgument):
            self.value = value.value
        elif isinstance(value, Scheduling):
            self.value = function_of(value, "An extern stage")
        elif isinstance(value, ImageParam):
            self.value = value.declared
        else:
            self.value = parameter_of(value) if isinstance(value, Buffer) else to_node(value)

    def defined(self) -> bool:
        """Whether it holds anything."""
        return self.value is not None

    def is_func(self) -> bool:
        """Whether it holds a Func."""
        return isinstance(self.value, Function)

    def is_expr(self) -> bool:
        """Whether it holds a scalar."""
        return isinstance(self.value, Node)

    def is_buffer(self) -> bool:
        """Whether it holds a Buffer."""
        return isinstance(self.value, BufferParameter) and self.value.is_literal

    def is_image_param(self) -> bool:
        """Whether it holds an ImageParam."""
        return isinstance(self.value, BufferParameter) and not self.value.is_literal


def _passed_as(argument: Node | Function | BufferParameter) -> list[DType]:
    if isinstance(argument, Node):
        return [argument.type]
    return [DESCRIPTOR] * (len(argument.outputs) if isinstance(argument, Function) else 1)


def define_extern(
    function: Function, symbol: str, params: Sequence[Any], *shape: Any, source: str = "", **named: Any
) -> None:
    shape += in_order("define_extern", named, "type types dimensionality arguments mangling device_api")
    if function.defined:
        raise HalideError(f"define_extern: Func {function.name} already has a definition.", "use a new Func.")
    if len(shape) < 2 or not re.fullmatch(r"(?!tp_)[A-Za-z_][A-Za-z0-9_]*", str(symbol)):
        raise HalideError(
            "define_extern needs a C function's name, its arguments, a type and the dimensions.",
            'write it as in f.define_extern("blur", [g], hl.Float(32), 2).',
        )
    types, dimensions, *options = shape
    if any(option not in (NameMangling.Default, NameMangling.C, DeviceAPI.Host) for option in options):
        raise HalideError(
            f"define_extern: {symbol} must be a C function that runs on the host.", 'declare it extern "C".'
        )
    dtypes = tuple(map(value_type, as_list(types)))
    counted = isinstance(dimensions, int) and 0 <= dimensions <= MAX_DIMENSIONS
    args = implicit_variables(dimensions) if counted else list(map(loop_variable, as_list(dimensions)))
    if function.dtypes is not None and (function.dtypes, function.rank) != (dtypes, len(args)):
        raise HalideError(
            f"define_extern: Func {function.name} is declared with other types or dimensions.",
            "make the two agree.",
        )
    arguments = [value for param in as_list(params) if (value := ExternFuncArgument(param).value) is not None]
    for argument in arguments:
        if isinstance(argument, Node):
            require_invariant(argument, f"An argument of {symbol}")
        elif isinstance(argument, Function):
            if argument.dtypes is None:
                raise HalideError(
                    f"define_extern: Func {argument.name} has no definition.", "define it first."
                )
            argument.frozen = argument.defined
    if source := _normalized(source):
        passed = [dtype for argument in arguments for dtype in _passed_as(argument)]
        passed += [DESCRIPTOR] * len(dtypes)
        if read_signature(source, symbol)[1] != Signature(I32, list(passed)):
            raise HalideError(
                f"define_extern: the C function {symbol} does not match the arguments given.",
                f"declare it as int {symbol}({', '.join(map(c_name, passed))}).",
            )
    if function.dtypes is None:
        function.declare(dtypes, len(args))
    function.args, function.extern = tuple(args), ExternDefinition(symbol, arguments, source)
    function.location = user_location()
    revision.advance()
