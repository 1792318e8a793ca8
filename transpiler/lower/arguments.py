"""The pipeline's arguments, and the statements that read and check them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..analysis.coordinates import ToIndex
from ..errors import HalideError
from ..ir import build, index, op
from ..ir.node import Node, Variable
from ..ir.stmt import Body, ErrorCode, check
from ..ir.traverse import Rewriter, find
from ..ir.types import BOOL, HANDLE, stored_as
from ..program.function import Function
from ..program.parameter import BufferParameter, Parameter, ScalarParameter
from .buffers import BufferArgument
from .platform import USER_CONTEXT, Platform


@dataclass(eq=False)
class ScalarArgument:
    parameter: ScalarParameter
    variable: Variable

    @property
    def value(self) -> Node:
        dtype = self.parameter.dtype
        return build.reinterpret(dtype, self.variable) if build.is_half(dtype) else self.variable

    @property
    def unchecked(self) -> Node:
        """The value with nothing assumed about its range."""
        return (
            build.intrinsic("{}", self.variable.type, self.variable)
            if self.value is self.variable
            else self.value
        )


Argument = ScalarArgument | BufferArgument


def _scalar(parameter: ScalarParameter) -> ScalarArgument:
    dtype, least, most = parameter.dtype, parameter.least, parameter.most
    bounds = (least.lo if least else dtype.lo, most.hi if most else dtype.hi)
    if build.is_half(dtype) or bounds[0] > bounds[1]:
        return ScalarArgument(parameter, Variable(parameter.name, stored_as(dtype)))
    return ScalarArgument(parameter, Variable(parameter.name, dtype, None if dtype is BOOL else bounds))


class Arguments:
    """`passed` are the C function's parameters: the inputs as listed, then the outputs."""

    def __init__(
        self,
        inputs: Sequence[Parameter],
        used: Sequence[Parameter],
        outputs: Sequence[Function],
        platform: Platform,
    ) -> None:
        self.platform, limits = platform, platform.coordinates
        if twice := next((p for i, p in enumerate(inputs) if p in inputs[:i]), None):
            raise HalideError(f"{twice.name} is in the list of arguments twice.", "list each input once.")
        self.passed: list[Argument] = [
            _scalar(p) if isinstance(p, ScalarParameter) else BufferArgument(p, p.name, False, limits)
            for p in inputs
        ]
        self.outputs = {f: [BufferArgument(p, p.name, True, limits) for p in f.outputs] for f in outputs}
        self.passed += [buffer for buffers in self.outputs.values() for buffer in buffers]
        self.buffers = {a.parameter: a for a in self.passed if isinstance(a, BufferArgument)}
        self.scalars = [a for a in self.passed if isinstance(a, ScalarArgument)]
        for parameter in used:
            if (
                isinstance(parameter, BufferParameter)
                and parameter.is_literal
                and parameter not in self.buffers
            ):
                self.buffers[parameter] = embedded = BufferArgument(parameter, parameter.name, False, limits)
                embedded.embed(parameter.buffer._storage(), parameter.buffer.mins)

        as_passed, to_index = self._substitution(checked=False), ToIndex()

        def convert(node: Node) -> Node:
            if find([node], op.CALL):
                raise HalideError("A constraint or a bound on an output cannot read a buffer.")
            return to_index(as_passed(node))

        for buffer in self.described:
            buffer.apply_constraints(convert)
        for function, buffers in self.outputs.items():
            self._constrain_output(function, buffers, convert)
        self._as_passed = as_passed
        self.substitute = self._substitution(checked=True)

    @property
    def described(self) -> list[BufferArgument]:
        return [argument for argument in self.passed if isinstance(argument, BufferArgument)]

    @property
    def parameters(self) -> list[Variable]:
        own = [a.variable if isinstance(a, ScalarArgument) else a.descriptor for a in self.passed]
        return [USER_CONTEXT] * self.platform.has_user_context + own

    @property
    def user_context(self) -> Node:
        return USER_CONTEXT if self.platform.has_user_context else build.const(HANDLE, 0)

    def _substitution(self, checked: bool) -> Rewriter:
        values: dict[Variable, Node] = {a.parameter.variable: a.value for a in self.scalars}
        for buffer in self.buffers.values():
            values |= buffer.variables(checked)

        def refuse_missing(node: Node) -> Node:
            if isinstance(node, Variable) and isinstance(node.source, Parameter):
                raise missing_argument(node.source)
            return node

        return Rewriter(refuse_missing, values)

    @staticmethod
    def _constrain_output(
        function: Function, buffers: list[BufferArgument], convert: Callable[[Node], Node]
    ) -> None:
        for d, dim in enumerate(function.schedule.dims):
            fix = f"realize the range that bound() gave {function.args[d].name}, or drop that directive."
            for part in ("min", "extent"):
                if (value := getattr(dim, part)) is not None:
                    buffers[0].constrain(d, part, convert(value), dim.location, fix)
            lo, hi = buffers[0].region[d]
            for buffer in buffers[1:]:
                for part, value in (("min", lo), ("extent", index.extent(lo, hi))):
                    buffer.constrain(d, part, value, None, "give every element of a tuple the same bounds.")

    def check_scalars(self) -> Body:
        body: Body = []
        for argument in self.scalars:
            parameter, value = argument.parameter, argument.unchecked
            for limit, code, words in (
                (parameter.least, ErrorCode.param_too_small, "least"),
                (parameter.most, ErrorCode.param_too_large, "most"),
            ):
                if limit is not None:
                    limit = self._as_passed(limit)
                    body += check(
                        build.le(limit, value) if words == "least" else build.le(value, limit),
                        code,
                        *(f"Param {parameter.name} is ", value, f", but must be at {words} ", limit, "."),
                        fix="pass a value in its range, or widen that with set_range.",
                    )
        return body


def missing_argument(parameter: Parameter) -> HalideError:
    return HalideError(
        f"The pipeline uses {parameter.name}, which is not in the list of arguments.",
        "add it to the list, or pass infer_arguments().",
    )
