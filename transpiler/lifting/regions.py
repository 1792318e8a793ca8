"""Finds the runs of statements in a function that can be lifted, and says why the others cannot."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pycparser import c_ast  # type: ignore[import-untyped]

from ..errors import HalideError
from ..ir import build
from ..ir.node import Node
from .expressions import CHANGING_ROW
from .loops import Executor
from .model import Findings, Memory, NeedsCases, Symbol, Unliftable, is_invariant
from .nest import Nest
from .state import State
from .statements import MOST_CELLS, parameter_type, parameters_of
from .syntax import (
    LOOPS,
    addressed_in,
    assigned_in,
    descendants,
    is_read_first,
    loop_depth,
    names_in,
    position,
)
from .types import Address, Array, CType, Enum, Name, Other, Pointer, Scalar, Value, count_of
from .unit import Item, Unit

_MOST_CASES = 8
_ALLOCATORS = ("malloc", "calloc", "alloca", "__builtin_alloca", "aligned_alloc")
_HARMLESS_PRAGMA = re.compile(r"#\s*pragma\s+(?!omp)|#\s*pragma\s+omp\s+(parallel\s+for|simd)")


class Note(NamedTuple):
    """`loop` and `at` are positions of tokens."""

    function: str
    loop: int
    at: int
    reason: str


@dataclass
class Region:
    """The written tokens in `span`. The first of `cases` whose checks pass runs in their place."""

    at: int
    span: range
    cases: list[Nest]
    needs_braces: bool


@dataclass
class Outline:
    """What became of a function."""

    item: Item
    result: CType | None = None
    parameters: list[Name] = field(default_factory=list)
    declarations: list[Any] = field(default_factory=list)  # of the parameters
    changed: set[str] = field(default_factory=set)  # the variables that it assigns
    regions: list[Region] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


class Walker:
    """Between the loops it follows what it can of the variables, so that constants and aliases are known."""

    def __init__(self, unit: Unit, item: Item, is_strict: bool, approximates: bool) -> None:
        self._unit, self._item, self._is_strict = unit, item, is_strict
        self._run, self.outline = Executor(unit), Outline(item)
        self._run.approximates, self._run.function_start = approximates, item.first
        self._following: list[list[Any]] = []  # for each block around the statement, what may run after it
        self._declared: dict[Name, Any] = {}
        words = unit.words[item.first : item.last]
        if {"for", "while"}.isdisjoint(words):
            return
        try:
            pragmas = [text for at, text in unit.source.pragmas if item.first < at <= item.last]
            if not all(map(_HARMLESS_PRAGMA.match, pragmas)):
                raise Unliftable("the function shares work among OpenMP threads itself")
            self._function(item.nodes[-1])
        except (Unliftable, RecursionError) as error:
            loop = item.first + next(i for i, word in enumerate(words) if word in ("for", "while", "do"))
            self._note(loop, error)

    def _note(self, loop: int, error: Exception) -> None:
        reason, at = (
            (error.reason, error.at) if isinstance(error, Unliftable) else ("it is nested too deeply", None)
        )
        self.outline.notes.append(Note(self._item.name, loop, loop if at is None else at, reason))

    def _function(self, function: Any) -> None:
        run, self._body = self._run, function.body
        self._addressed, self._assigned = addressed_in(function.body), assigned_in(function.body)
        self._has_labels = any(isinstance(node, c_ast.Label) for node in descendants(function.body))
        self.outline.changed = self._assigned
        self.outline.result = run.type_of(function.decl.type.type)
        run.scopes.append({})
        for node in parameters_of(function):
            name = Name(
                node.name,
                self._with_lasting_rows(parameter_type(run.type_of(node.type))),
                is_exposed=node.name in self._addressed,
            )
            name.is_register, run.scopes[-1][node.name] = "register" in node.storage, name
            self.outline.parameters.append(name)
            self.outline.declarations.append(node)
        self._statement(function.body, False)

    def _forget(self, texts: set[str] | None) -> None:
        """Drops what is known of these variables, or of all, and what is known in terms of them."""
        known = self._run.state.values.items() if texts is not None else ()
        self._run.state = State(
            {c: v for c, v in known if (texts or set()).isdisjoint({c[0].text, *_made_of(v)})}
        )

    def _follow(self, node: Any, declared: Name | None = None) -> None:
        """Keeps what an assignment or a declaration gives a variable, if nothing else can change that."""
        run, changed, value = self._run, assigned_in(node), None
        is_assignment = isinstance(node, c_ast.Assignment) and isinstance(node.lvalue, c_ast.ID)
        name = declared or (run.find(node.lvalue.name) if is_assignment else None)

        def evaluated(name: Name) -> Value | None:
            found = run.converted(run.value(node.init), name.ctype) if declared else run.value(node)
            return found if run.found == Findings() and not run.state.pending and _is_lasting(found) else None

        if isinstance(name, Name) and isinstance(name.ctype, (Scalar, Pointer)) and not name.is_exposed:
            changed.add(name.text)
            with contextlib.suppress(Unliftable, NeedsCases):
                value = None if name.ctype.is_volatile else run.aside(lambda: evaluated(name))
        self._forget(changed)
        if isinstance(name, Name) and value is not None and changed.isdisjoint(_made_of(value)):
            run.state.values[name, 0] = value

    def _declare(self, node: Any) -> None:
        run = self._run
        if isinstance(node, c_ast.Typedef) or not node.name or isinstance(node.type, c_ast.FuncDecl):
            run.run(node)
            return
        is_static = bool({"static", "extern"} & {*node.storage})
        name = run.outer(node, is_static or node.name in self._addressed, self._is_only_indexed(node))
        self._forget({node.name})
        name.ctype = self._with_lasting_rows(name.ctype)
        run.scopes[-1][node.name], self._declared[name] = name, node
        self._follow(node, name if node.init and not is_static else None)

    def _with_lasting_rows(self, ctype: CType) -> CType:
        """Every index is multiplied by the length that its rows had when it was declared."""
        inner = ctype.of if isinstance(ctype, Array) else ctype.to if isinstance(ctype, Pointer) else None
        while isinstance(inner, Array):
            if not inner.length or not _is_lasting(inner.length) or _made_of(inner.length) & self._assigned:
                return Pointer(Other("rows whose length comes from a variable that may change"))
            inner = inner.of
        return ctype

    def _is_only_indexed(self, declaration: Any) -> bool:
        """Whether an array keeps its initial values, since it is only ever read an element at a time."""
        if not isinstance(declaration.type, c_ast.ArrayDecl) or not declaration.init:
            return False
        rank = sum(isinstance(node, c_ast.ArrayDecl) for node in descendants(declaration.type))
        places = [
            n.lvalue if isinstance(n, c_ast.Assignment) else n.expr
            for n in descendants(self._body)
            if isinstance(n, c_ast.Assignment)
            or (isinstance(n, c_ast.UnaryOp) and n.op in ("&", "++", "--", "p++", "p--"))
        ]
        reads = mentions = 0
        for node in descendants(self._body):
            inner, depth = node, 0
            while isinstance(inner, c_ast.ArrayRef):
                inner, depth = inner.name, depth + 1
            if isinstance(inner, c_ast.ID) and inner.name == declaration.name:
                mentions += not depth
                reads += depth == rank and not any(node is place for place in places)
        is_plain = isinstance(innermost_declarator(declaration.type), c_ast.IdentifierType)
        return (
            is_plain
            and reads == mentions
            and isinstance(self._run.type_of(innermost_declarator(declaration.type)), Scalar)
        )

    def _statement(self, node: Any, is_in_loop: bool) -> None:
        run = self._run
        if isinstance(node, c_ast.Compound):
            with run.scope():
                self._block(node.block_items or [], is_in_loop, False)
                self._forget({*run.scopes[-1]})
        elif isinstance(node, (c_ast.Decl, c_ast.Typedef)):
            self._declare(node)
        elif isinstance(node, (c_ast.If, c_ast.Switch, c_ast.Case, c_ast.Default, c_ast.Label, *LOOPS)):
            self._inside(node, is_in_loop)
        else:
            self._follow(node)

    def _inside(self, node: Any, is_in_loop: bool) -> None:
        run, is_loop = self._run, isinstance(node, LOOPS)
        # Rows that lie anywhere can only be taken one at a time.
        picks_rows = is_loop and any(
            (note.loop, note.reason) == (position(node), CHANGING_ROW) for note in self.outline.notes
        )
        with run.scope():
            for declaration in getattr(getattr(node, "init", None), "decls", ()):
                self._declare(declaration)
            parts = [getattr(node, part, None) for part in ("iftrue", "iffalse", "stmt")]
            head = [getattr(node, part, None) for part in ("cond", "next")]
            changed = (
                None
                if isinstance(node, (c_ast.Label, c_ast.Case, c_ast.Default))
                else assigned_in(node) | {*run.scopes[-1]}
            )
            for statements in [[part] for part in parts if part] or [node.stmts or []]:
                self._forget(changed)
                self._following.append([c_ast.If(head[0], head[1], node.stmt)] if is_loop else [])
                self._block(statements, (is_in_loop or is_loop) and not picks_rows, True)
                self._following.pop()
            self._forget(changed)

    def _block(self, statements: list[Any], is_in_loop: bool, is_bare: bool) -> None:
        at = 0
        while at < len(statements):
            node, count = statements[at], 0
            # The call would cost too much beside one row.
            if isinstance(node, LOOPS) and (not is_in_loop or loop_depth(node) > 1):
                count = self._lift_from(statements, at, is_bare)
            if count:
                self._forget(assigned_in(*statements[at : at + count]))
            else:
                self._following.append(statements[at + 1 :])
                self._statement(node, is_in_loop)
                self._following.pop()
            at += count or 1

    def _temporaries(self, statements: list[Any]) -> list[Name]:
        """The arrays that nothing but these statements reads."""
        run, found = self._run, []
        for text in sorted(names_in(*statements)):
            name = run.find(text)
            if not isinstance(name, Name) or _uses(text, self._body) != _uses(text, *statements):
                continue
            node = self._declared.get(name)
            call = getattr(node, "init", None)
            while isinstance(call, c_ast.Cast):
                call = call.expr
            is_allocated = isinstance(call, c_ast.FuncCall) and getattr(call.name, "name", "") in _ALLOCATORS
            if node is None:
                is_private = isinstance(name.ctype, Array) and self._unit.is_private(text, self._item)
            elif isinstance(name.ctype, Array):
                is_private = not node.init and "extern" not in node.storage
            else:
                is_private = is_allocated and text not in self._assigned and not name.is_exposed
            found += [name] * is_private
        return found

    def _lift_from(self, statements: list[Any], first: int, is_bare: bool) -> int:
        """How many statements have been lifted. The longest run that temporaries join is tried first."""
        ends = [i for i in range(first, min(len(statements), first + 24)) if isinstance(statements[i], LOOPS)]
        attempts = []
        for end in ends:
            own = statements[first : end + 1]
            temporaries = self._temporaries(own)
            joins = [{i for i, s in enumerate(own) if name.text in names_in(s)} for name in temporaries]
            if all(any(min(join) <= i < max(join) for join in joins) for i in range(len(own) - 1)):
                attempts.append((own, temporaries))
        attempts = [*attempts[::-1], *[(attempts[0][0], [])] * bool(attempts[0][1])]
        for own, temporaries in attempts:
            self._following.append(statements[first + len(own) :])
            try:
                self.outline.regions.append(self._region(own, temporaries, is_bare))
                return len(own)
            except (Unliftable, RecursionError) as error:
                failure = error
            finally:
                self._following.pop()
        self._note(position(statements[first]), failure)
        return 0

    def _region(self, statements: list[Any], temporaries: list[Name], is_bare: bool) -> Region:
        unit, first = self._unit, position(statements[0])
        span = unit.source.written_span(first, unit.statement_end(position(statements[-1])))
        if span is None:
            raise Unliftable("a macro, a pragma or an #if holds only a part of it")
        declared = {node.name for node in statements if isinstance(node, (c_ast.Decl, c_ast.Typedef))}
        if not declared.isdisjoint(names_in(*self._following[-1])) or any(
            isinstance(n, c_ast.Typedef) for n in statements
        ):
            raise Unliftable("what is declared between its loops is used after them")
        cases, pending, failure = list[Nest](), [dict[Node, Node]()], None
        while pending:
            assumed = pending.pop(0)
            try:
                cases.append(self._case(statements, temporaries, assumed))
            except NeedsCases as split:
                if len(cases) + len(pending) + len(split.values) > _MOST_CASES or split.subject in assumed:
                    raise Unliftable("too many conditions decide which arrays it touches") from None
                pending += [
                    assumed | {split.subject: build.const(split.subject.type, value)}
                    for value in split.values
                ]
            except Unliftable as error:
                error.at = self._run.at if error.at is None else error.at
                failure = failure or error
        if failure and not cases:
            raise failure
        for word in re.findall(r"\w+", " ".join(a.text for case in cases for a in case.arguments)):
            if word in re.findall(r"\w+", body := unit.source.macros.get(word) or "") and body != word:
                raise Unliftable(f"{word} is both a variable and a macro that uses it")
        return Region(first, span, cases, is_bare)

    def _is_used_later(self, name: Name) -> bool:
        if name.is_exposed or (self._has_labels and _uses(name.text, self._body)):
            return True
        return any(is_read_first(name.text, statements) for statements in self._following)

    def _case(self, statements: list[Any], temporaries: list[Name], assumed: Mapping[Node, Node]) -> Nest:
        run, known, scopes = self._run, self._run.state, [*self._run.scopes]
        run.state, run.found, run.assumed, run.steps = known.copy(), Findings(), assumed, 0
        for cell, value in known.values.items():
            run.state.values[cell] = (
                value._replace(offset=run.decided(value.offset))
                if isinstance(value, Address)
                else run.decided(value)
                if isinstance(value, Node)
                else value
            )
        start, memories = run.state.copy(), list[Memory]()
        for name in temporaries:
            if isinstance(name.ctype, Array) and name.ctype.length and count_of(name.ctype).hi <= MOST_CELLS:
                name.has_cells = True
            else:
                if isinstance(name.ctype, Pointer):
                    run.initial(name)
                memories += [name.memory] if name.memory else []
        for memory in memories:
            memory.is_temporary = True
        try:
            with run.scope():
                for statement in statements:
                    run.run(statement)
                run.flush()
            changed = {
                c[0]: v
                for c, v in run.state.values.items()
                if c[0].is_outer and not c[0].has_cells and v != run.get(c, start)
            }
            results = {name: value for name, value in changed.items() if self._is_used_later(name)}
            if held := next(
                (name for name in results if name.is_register or isinstance(name.ctype, Enum)), None
            ):
                raise Unliftable(f"{held.text} is used after it, and is a register or an enum")
            run.at = position(statements[0])
            return Nest(run.found, results, assumed, run.size.bytes, self._is_strict)
        except HalideError as error:
            raise Unliftable(error.message) from None
        finally:
            run.state, run.assumed, run.scopes, run.found = known, {}, scopes, Findings()
            for name in temporaries:
                name.has_cells = False
            for memory in memories:
                memory.is_temporary = False


def _made_of(value: Value) -> set[str]:
    node = value.offset if isinstance(value, Address) else value
    sources = [variable.source for variable in node.free] if isinstance(node, Node) else []
    return {source.text for source in (*sources, *([value.base] if isinstance(value, Address) else ()))}


def _is_lasting(value: Value) -> bool:
    """Whether only assignments to named variables can change what it is made of."""
    node = value.offset if isinstance(value, Address) else value
    if isinstance(value, Address) and (
        not isinstance(value.base, Memory) or value.base.is_pointer_exposed or value.base.needs
    ):
        return False
    return (
        isinstance(node, Node)
        and is_invariant(node)
        and all(
            isinstance(v.source, Symbol) and v.source.text.isidentifier() and not v.source.is_exposed
            for v in node.free
        )
    )


def innermost_declarator(node: Any) -> Any:
    return innermost_declarator(node.type) if isinstance(node, (c_ast.ArrayDecl, c_ast.TypeDecl)) else node


def _uses(text: str, *roots: Any) -> int:
    """How often the name is mentioned, other than to free it, to test it or to take its size."""

    def is_it(node: Any) -> bool:
        return isinstance(node, c_ast.ID) and node.name == text

    count = 0
    for node in descendants(*roots):
        if isinstance(node, c_ast.FuncCall) and getattr(node.name, "name", "") == "free" and node.args:
            count -= sum(map(is_it, node.args.exprs))
        elif isinstance(node, c_ast.UnaryOp) and node.op in ("!", "sizeof"):
            count -= is_it(node.expr) or (node.op == "sizeof" and is_it(getattr(node.expr, "expr", None)))
        elif isinstance(node, c_ast.BinaryOp) and node.op in ("==", "!=", "&&", "||"):
            count -= is_it(node.left) + is_it(node.right)
        count += is_it(node) - (isinstance(node, c_ast.If) and is_it(node.cond))
    return count
