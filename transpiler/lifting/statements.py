"""Runs C statements and calls symbolically. Both sides of a branch run, and their outcomes are merged."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

from pycparser import c_ast  # type: ignore[import-untyped]

from ..ir import build, op
from ..ir.node import Node
from ..ir.types import F32, F64, I32, I64, U8
from . import library
from .arithmetic import convert, promoted
from .expressions import Expressions
from .literals import flattened
from .model import Memory, Unliftable
from .scopes import scalar_type
from .state import ZERO, Frame
from .syntax import LOOPS
from .types import (
    Address,
    Array,
    CType,
    Name,
    Pointer,
    Scalar,
    Struct,
    Unknown,
    Value,
    count_of,
    innermost,
    unit_of,
)

MOST_CELLS = 128
_MOST_CALL_DEPTH, _MOST_STEPS = 16, 100_000
_JUMPS = {c_ast.Break: "break", c_ast.Continue: "continue", c_ast.Return: "return"}


def parameter_type(ctype: CType) -> CType:
    return Pointer(ctype.of) if isinstance(ctype, Array) else ctype


def parameters_of(function: Any) -> list[Any]:
    listed = function.decl.type.args.params if function.decl.type.args else []
    if not all(isinstance(p, (c_ast.Decl, c_ast.Typename)) for p in listed):
        raise Unliftable(f"{function.decl.name} takes any number of arguments, or has no prototype")
    return [parameter for parameter in listed if parameter.name]


class Statements(Expressions):
    approximates = False
    steps = 0
    _results: tuple[Name, ...] = ()

    def loop(self, node: Any) -> None:
        raise NotImplementedError

    def repeat(self, count: Node, body: Callable[[Node], None]) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        self.scopes.append({})
        try:
            yield
        finally:
            self._forget([name for name in self.scopes.pop().values() if isinstance(name, Name)])

    def _forget(self, names: list[Name]) -> None:
        for state in (
            (self.state, *(state for frame in self.frames for _, state in frame.exits)) if names else ()
        ):
            state.values = {cell: value for cell, value in state.values.items() if cell[0] not in names}

    @contextlib.contextmanager
    def frame(self, jump: str, is_barred: bool = False) -> Iterator[None]:
        self.frames.append(frame := Frame(jump, len(self.guards), is_barred=is_barred))
        try:
            yield
        finally:
            self.frames.pop()
        for condition, state in frame.exits[::-1]:
            self.state = self.merged(condition, state, self.state)

    def run(self, node: Any) -> None:
        if node is None or not self.state.is_live:
            return
        self.at, self.steps = node.coord.line if node.coord else self.at, self.steps + 1
        if self.steps > _MOST_STEPS:
            raise Unliftable("it is too large once its short loops and helpers are written out")
        match node:
            case c_ast.Compound():
                with self.scope():
                    for statement in node.block_items or ():
                        self.run(statement)
            case c_ast.DeclList():
                for declaration in node.decls:
                    self.run(declaration)
            case c_ast.Decl():
                self._declare(node)
            case c_ast.Typedef():
                self.scopes[-1][node.name] = self.type_of(node.type)
            case c_ast.If():
                self._if(
                    self.condition(node.cond), lambda: self.run(node.iftrue), lambda: self.run(node.iffalse)
                )
            case c_ast.Switch():
                self._switch(node)
            case c_ast.Break() | c_ast.Continue() | c_ast.Return():
                self._jump(node)
            case c_ast.Goto() | c_ast.Label() | c_ast.Case() | c_ast.Default():
                raise Unliftable("it has a goto or a label")
            case c_ast.EmptyStatement() | c_ast.StaticAssert():
                pass
            case _ if isinstance(node, LOOPS):
                self.loop(node)
            case _:
                self.value(node)

    def _if(self, condition: Node, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        if condition.is_const:
            (then if condition.value else otherwise)()
        else:
            self.branched(condition, then, otherwise)

    def _jump(self, node: Any) -> None:
        jump = _JUMPS[type(node)]
        at = max((i for i, frame in enumerate(self.frames) if frame.jump == jump), default=-1)
        if at < 0 or any(frame.is_barred for frame in self.frames[at:]):
            raise Unliftable(f"it leaves the loop early, by {jump}")
        if jump == "return" and node.expr:
            self.write(Address(self._results[-1], ZERO, self._results[-1].ctype), self.value(node.expr))
        inner = (build.logical_not(c) for frame in self.frames[at + 1 :] for c, _ in frame.exits)
        target = self.frames[at]
        target.exits.append((build.all_of((*self.guards[target.depth :], *inner)), self.state.copy()))
        self.state.is_live = False

    def _switch(self, node: Any) -> None:
        subject, cases = self.number(node.cond), getattr(node.stmt, "block_items", None) or []
        if not all(isinstance(case, (c_ast.Case, c_ast.Default)) for case in cases):
            raise Unliftable("a switch has statements outside its cases")
        subject = build.cast(promoted(subject.type), subject)

        def run_from(first: int) -> None:
            for case in cases[first:]:
                for statement in case.stmts:
                    self.run(statement)

        def try_from(first: int) -> None:
            at = next((i for i in range(first, len(cases)) if isinstance(cases[i], c_ast.Case)), None)
            if at is None:
                run_from(
                    next((i for i, case in enumerate(cases) if isinstance(case, c_ast.Default)), len(cases))
                )
            else:
                test = self.decided(build.eq(subject, convert(self.number(cases[at].expr), subject.type)))
                self._if(test, lambda: run_from(at), lambda: try_from(at + 1))

        with self.scope(), self.frame("break"):
            try_from(0)

    def _declare(self, node: Any) -> None:
        if not node.name or isinstance(node.type, c_ast.FuncDecl):
            self.type_of(node.type)
            return
        if {"static", "extern"} & {*node.storage}:
            name = self.scopes[-1][node.name] = self.outer(node, is_exposed=True)
            if not (name.constant or (name.memory and name.memory.values)):
                raise Unliftable(f"the static variable {node.name} is declared in it")
            if name.memory:
                name.memory.text = ""
            return
        ctype, listed = flattened(self, self.type_of(node.type), node.init)
        name = self.scopes[-1][node.name] = Name(node.name, ctype, is_outer=False)
        if isinstance(ctype, Array) and count_of(ctype).hi > MOST_CELLS and not node.init:
            name.memory = Memory(node.name, "", is_temporary=True)
            return
        name.has_cells = isinstance(ctype, (Array, Struct))
        if isinstance(node.init, c_ast.InitList) or (node.init and isinstance(ctype, Array)):
            element = innermost(ctype)
            for i, item in enumerate(listed):
                place = Address(name, build.const(I64, i * unit_of(ctype)), element)
                self.write(place, self.value(item) if item else build.const(I32, 0))
        elif node.init:
            self.write(Address(name, ZERO, ctype), self.value(node.init))

    def call(self, node: Any) -> Value:
        name = node.name.name if isinstance(node.name, c_ast.ID) else None
        function, at = name and self.find(name), node.coord.line
        if name is None or isinstance(function, Name):
            raise Unliftable("it calls through a pointer")
        is_known = function or library.is_known(name) or name in ("memcpy", "memset")
        if not is_known and name.startswith("__builtin_"):
            raise Unliftable(f"it uses {name}, which is not lifted", at)
        if not is_known:
            raise Unliftable(f"it calls {name}, which is not defined in this file", at)
        if not function and name.removeprefix("__builtin_") in ("nan", "nanf"):
            return build.const(F32 if name.endswith("f") else F64, math.nan)
        args = [self.value(arg) for arg in node.args.exprs] if node.args else []
        self.at = at
        self.enum = None
        if function:
            return self._inlined(function, args)
        if name in ("memcpy", "memset") and len(args) == 3:
            return self._fill(*args)
        numbers = [arg for arg in args if isinstance(arg, Node)]
        result = (
            library.call(name, numbers, self.long, self.approximates) if len(numbers) == len(args) else None
        )
        if result is None:
            raise Unliftable(f"it calls {name} with the wrong arguments")
        return result

    def _inlined(self, function: Any, args: list[Value]) -> Value:
        parameters, outer = parameters_of(function), (self.scopes, self._results)
        if len(self._results) >= _MOST_CALL_DEPTH or len(parameters) != len(args):
            raise Unliftable(f"{function.decl.name} calls itself, or is given the wrong arguments")
        if not self._results:
            self.hidden = {text for scope in self.scopes[1:] for text in scope}
        self.scopes = self.scopes[:1]
        try:
            ctype = self.type_of(function.decl.type.type)
            result = Name(
                f"the result of {function.decl.name}", ctype, False, has_cells=isinstance(ctype, Struct)
            )
            self._results += (result,)
            with self.scope(), self.frame("return"):
                for parameter, value in zip(parameters, args, strict=True):
                    own = parameter_type(self.type_of(parameter.type))
                    name = self.scopes[-1][parameter.name] = Name(
                        parameter.name, own, False, has_cells=isinstance(own, Struct)
                    )
                    self.write(Address(name, ZERO, own), value)
                self.run(function.body)
        finally:
            self.scopes, self._results = outer
            self.hidden = self.hidden if self._results else set()
        has_value = isinstance(ctype, (Scalar, Pointer, Struct))
        value = self.read(Address(result, ZERO, ctype)) if has_value else Unknown("a void value is used")
        self._forget([result])
        return value

    def _fill(self, to: Value, source: Value, size: Value) -> Value:
        """memcpy or memset, as a loop."""
        if (
            not isinstance(to, Address)
            or not isinstance(size, Node)
            or not isinstance(source, (Address, Node))
        ):
            raise Unliftable("memcpy or memset is given the wrong arguments")
        dtype = scalar_type(to.to)
        is_zero = isinstance(source, Node) and source.equals(0)
        if (
            scalar_type(source.to) is not dtype
            if isinstance(source, Address)
            else dtype.bits != 8 and not is_zero
        ):
            raise Unliftable("memcpy or memset does not work on whole elements of one type")

        def element(address: Address, position: Node) -> Address:
            offset = build.mul(build.cast(I64, position), build.const(I64, dtype.bytes))
            return Address(address.base, build.binary(op.ADD, address.offset, offset), innermost(address.to))

        def body(position: Node) -> None:
            value = (
                self.read(element(source, position)) if isinstance(source, Address) else convert(source, U8)
            )
            self.write(element(to, position), value)

        self.repeat(self.in_units(size, dtype.bytes).node(), body)
        return to
