"""Decides which values get a name: those that are used twice, leave a loop, or would make a line too long."""

from dataclasses import dataclass, field
from functools import partial

from ..ir import build, index, op
from ..ir.cfunction import WORLD
from ..ir.node import Node, Variable, make
from ..ir.stmt import (
    Allocate,
    Assign,
    Body,
    Check,
    Comment,
    Describe,
    Evaluate,
    For,
    If,
    Let,
    ParallelFor,
    Stmt,
    Store,
    base_pointer,
    declared_by,
    is_pointer,
    walk,
    written_by,
)
from ..ir.traverse import Rewriter, postorder
from ..ir.types import BOOL, INDEX

_LOADS = (op.LOAD, op.VECTOR_LOAD)
_LONGEST = 130
_WORDS = {
    **dict.fromkeys((op.ADD, op.FMA), "sum"),
    **dict.fromkeys((op.MIN, op.MAX), "bounded"),
    **dict.fromkeys((op.DIV, op.QUOTIENT, op.SHR), "quotient"),
    **dict.fromkeys((op.AND, op.OR, op.XOR, op.NOT, op.SHL, op.REINTERPRET), "bits"),
    **dict.fromkeys(op.ROUNDINGS, "whole"),
    **{op.MUL: "product", op.MOD: "remainder", op.SELECT: "chosen", op.LINEAR: "offset", op.ABS: "magnitude"},
    **{
        op.CONST: "constant",
        op.NEG: "negated",
        op.SUB: "difference",
        "absd": "distance",
        "saturating_narrow": "narrowed",
    },
}


def describe(node: Node) -> str:
    """A word for a value that no Func is named after."""
    if node.hint:
        return node.hint
    if node.op == op.ADDRESS:
        whole = describe(node.args[0])
        return f"{whole}_part" if whole.endswith("scratch") else f"{whole.removesuffix('_row')}_row"
    if node.op in _LOADS:
        return f"{describe(node.args[0]).removesuffix('_row')}_value"
    if node.type is BOOL:
        loops = sorted(v.name for v in node.free if v.owner)
        return f"{loops[0]}_test" if loops else "condition"
    if node.op in (op.CAST, op.ASSUME):
        return describe(node.args[0])
    if node.type is INDEX:
        loops = sorted(v.name for v in node.free if v.owner)
        is_clamp = node.op in (op.MIN, op.MAX) and any(arg.op in (op.MIN, op.MAX) for arg in node.args)
        return "_".join((*loops[:1], "clamped" if is_clamp else _WORDS.get(node.op, "offset")))
    if node.op == op.INTRINSIC and node.args:
        return describe(node.args[0])
    return _WORDS.get(node.op, "value" if node.op in (op.INTRINSIC, op.EXTERN) else node.op)


def _is_look_up(position: Node) -> bool:
    """Whether loaded values alone decide it, and may make it 0, so that the table must have that entry."""
    computed = postorder([position], lambda node: node.op != op.LOAD)
    is_short = position.lo == 0 < position.hi < 1 << 16
    return is_short and not any(isinstance(node, Variable) for node in computed)


def with_row_pointers(body: Body, moving: frozenset[Variable] = frozenset()) -> Body:
    """Moves the rows' part of each offset into its pointer, where the innermost loop leaves that alone."""

    def factored(term: tuple[Node, int]) -> tuple[Node, int]:
        """Rows that the loop steps through share one multiplication by the stride."""
        atom, scale = term
        if atom.op != op.MUL or moving.isdisjoint(atom.free):
            return term
        base, rows = index.split_offset(atom.args[0])
        return index.combine(((index.mul(base, atom.args[1]), 1), (atom.args[1], rows))), scale

    def split(pointer: Node, offset: Node) -> tuple[Node, Node]:
        constant, terms = index.decompose(
            index.combine(map(factored, index.decompose(offset)[1].items()), index.split_offset(offset)[1])
        )
        fixed = {atom: terms.pop(atom) for atom in list(terms) if moving.isdisjoint(atom.free)}
        if _is_look_up(position := index.compose(0, terms)):
            return build.address(pointer, index.compose(constant, fixed)), position
        row = index.compose(0, {atom: fixed.pop(atom) for atom in list(fixed) if atom.op == op.MUL})
        name, start = describe(pointer), index.compose(0, fixed)
        # Sums are kept whole, so that they can leave the loop or be shared by the accesses of a stencil.
        rest = index.compose(0, terms | ({start.called(f"{name}_start"): 1} if len(fixed) > 1 else fixed))
        if rest.op == op.LINEAR and constant:
            return build.address(pointer, row), index.compose(constant, {rest.called(f"{name}_at"): 1})
        return build.address(pointer, row), index.shifted(rest, constant)

    def reload(node: Node) -> Node:
        return (
            make(node.op, node.type, split(*node.args), node.value).called(node.hint)
            if node.op in _LOADS
            else node
        )

    rewriter = Rewriter(reload)
    result: Body = []
    for stmt in body:
        inner = frozenset(declared_by([stmt]) | written_by([stmt])) if isinstance(stmt, For) else moving
        stmt = stmt.changed(rewriter if moving else None, partial(with_row_pointers, moving=inner))
        if moving and isinstance(stmt, Store):
            stmt.pointer, stmt.offset = split(stmt.pointer, stmt.offset)
        result.append(stmt)
    return result


def _is_idle(stmt: Stmt) -> bool:
    """Whether it assigns a variable to itself."""
    if not isinstance(stmt, Assign):
        return False
    value = stmt.value
    while value.op == op.ASSUME:
        value = value.args[0]
    return value is stmt.variable


def without_dead_code(body: Body) -> Body:
    """Drops the variables and local arrays that nothing reads, and blocks that this leaves empty."""
    arrays = {stmt.pointer for stmt in walk(body) if isinstance(stmt, Allocate)}
    assigned = {s.variable for s in walk(body) if isinstance(s, Assign) and not _is_idle(s)}

    def target(stmt: Stmt) -> Variable | None:
        """What the statement does nothing but write."""
        if any(WORLD in node.free for node in stmt.expressions()):
            return None
        if isinstance(stmt, (Let, Assign)):
            return stmt.variable
        if isinstance(stmt, (Allocate, Store)) and base_pointer(stmt.pointer) in arrays:
            return base_pointer(stmt.pointer)
        return None

    needs: dict[Variable | None, set[Variable]] = {None: set()}
    for stmt in walk(body):
        needs.setdefault(target(stmt), set()).update(*(node.free for node in stmt.expressions()))
    pending = list(needs.pop(None))
    live = set(pending)
    while pending:
        found = needs.pop(pending.pop(), set()) - live
        live |= found
        pending += found

    emptied = False

    def prune(inner: Body) -> Body:
        nonlocal emptied
        kept: Body = []
        for stmt in inner:
            if _is_idle(stmt) or ((variable := target(stmt)) is not None and variable not in live):
                continue
            if isinstance(stmt, Let) and stmt.mutable:
                stmt = Let(stmt.variable, stmt.value, stmt.variable in assigned)
            elif stmt.BODIES:
                stmt = stmt.changed(body=prune)
                if all(isinstance(s, Comment) for part in stmt.bodies() for s in part):
                    emptied = True
                    continue
            kept.append(stmt)
        return kept

    body = prune(body)
    return without_dead_code(body) if emptied else body


@dataclass(eq=False)
class _Block:
    parent: _Block | None
    declared: set[Variable]
    written: set[Variable]
    is_loop: bool = False
    guards_loads: bool = False
    position: int = 0
    is_open: bool = True
    values: dict[int, list[_Value]] = field(default_factory=dict)  # those to define before each statement


@dataclass(eq=False)
class _Value:
    """One evaluation of a node."""

    node: Node
    args: list[_Value]
    block: _Block
    versions: list[tuple[Variable, int]]
    uses: int = 0
    is_hoisted: bool = False
    is_statement: bool = False
    is_test: bool = False  # of a check, which reads better whole
    length: int = 0
    result: Node | None = None


def _is_cheap(node: Node) -> bool:
    """Whether it reads better written out again than named."""
    if node.op in (op.CAST, op.ASSUME):
        return not node.args[0].type.is_float and _is_cheap(node.args[0])
    if node.op == op.LINEAR:
        return len(node.args) <= 1 + (not node.hint) and (not node.hint or node.args[0].op == op.VAR)
    if node.op == op.INTRINSIC:
        is_short = len(node.args) <= 1 and len(node.value) < 40
        return build.is_view(node) or (
            is_short and (not node.free or is_pointer(node.args[0]) or node.value == "{}")
        )
    return not node.args


class _Namer:
    def __init__(self, body: Body) -> None:
        self._changing = written_by(body) | {WORLD}
        self._versions: dict[Variable, int] = dict.fromkeys(self._changing, 0)
        self._known: dict[Node, list[_Value]] = {}
        self._roots: dict[Stmt, dict[Node, _Value]] = {}
        self._blocks: dict[int, _Block] = {}

    def scan(self, body: Body, block: _Block) -> None:
        self._blocks[id(body)] = block
        for block.position, stmt in enumerate(body):
            written = written_by([stmt]) | {WORLD}
            if isinstance(stmt, For):
                self._touch(written)
            # What a failed check shows is computed only then.
            roots = [stmt.condition] if isinstance(stmt, Check) else stmt.expressions()
            self._roots[stmt] = {node: self._use(node, block) for node in roots}
            if isinstance(stmt, Check):
                self._roots[stmt][stmt.condition].is_test = True
            if isinstance(stmt, (For, ParallelFor)):
                for node in (stmt.hi, *(stmt.skip if isinstance(stmt, For) else (stmt.threads,))):
                    self._roots[stmt][node].is_hoisted = True
            if isinstance(stmt, (Let, Describe)):
                block.declared.add(stmt.variable)
            elif isinstance(stmt, Allocate):
                block.declared.add(stmt.pointer)
            for inner in stmt.bodies():
                is_loop = isinstance(stmt, For)
                declared = {stmt.variable} if isinstance(stmt, For) else set()
                self.scan(
                    inner,
                    _Block(
                        block, declared, written, is_loop, not isinstance(stmt, (For, If)) or stmt.guarded
                    ),
                )
            self._touch(written)
        block.is_open = False

    def _touch(self, variables: set[Variable]) -> None:
        for variable in variables:
            self._versions[variable] += 1

    def _use(self, node: Node, block: _Block) -> _Value:
        home = _home(node, block) if node.args or node.op == op.INTRINSIC else block
        value = next((v for v in self._known.get(node, ())[::-1] if self._is_current(v, home)), None)
        if value is None:
            args = [self._use(arg, home) for arg in node.args]
            versions = [(v, self._versions[v]) for v in _memory_read_by(node) & self._changing]
            value = _Value(node, args, home, versions)
            if args or node.op == op.INTRINSIC:
                self._known[node] = [v for v in self._known.get(node, ()) if v.block.is_open] + [value]
                home.values.setdefault(home.position, []).append(value)
        value.uses += 1
        value.is_hoisted |= value.block is not block
        if value.uses == 2 and _is_cheap(node):
            self._repeat(value)
        return value

    def _repeat(self, value: _Value) -> None:
        """A cheap value is written out again, so its operands are the ones that are used twice."""
        for arg in value.args:
            arg.uses += 1
            if _is_cheap(arg.node):
                self._repeat(arg)

    def _is_current(self, value: _Value, home: _Block) -> bool:
        block: _Block | None = home
        while block is not None and block is not value.block:
            block = block.parent
        return block is not None and all(self._versions[v] == version for v, version in value.versions)

    def build(self, body: Body) -> Body:
        block, result = self._blocks[id(body)], []
        for position, stmt in enumerate(body):
            roots, lets = self._roots[stmt], []
            own = roots[stmt.value] if isinstance(stmt, Let) and not stmt.mutable else None
            for value in block.values.get(position, ()):
                value.is_statement = isinstance(stmt, Evaluate) and value is roots[stmt.value]
                lets += _settle(value, stmt.variable if isinstance(stmt, Let) and value is own else None)
            changed = stmt.changed(partial(_root_as_written, roots), self.build)
            result += (
                lets
                if own is not None and own.result is getattr(stmt, "variable", None)
                else [*lets, changed]
            )
        return result


def _written(value: _Value) -> Node:
    return value.result or value.node


def _root_as_written(roots: dict[Node, _Value], node: Node) -> Node:
    return _written(roots[node]) if node in roots else node


def _home(node: Node, block: _Block) -> _Block:
    """The block just outside the outermost loop that the node can leave."""
    # Forming an address reads nothing, so stores through its pointer do not keep it in a loop.
    reads = _memory_read_by(node)
    home = block
    while block.parent is not None and block.declared.isdisjoint(node.free):
        if not block.written.isdisjoint(reads) or (block.guards_loads and any(map(is_pointer, reads))):
            break
        # The vector and the scalar code for a row share its pointers.
        is_shared = node.op == op.ADDRESS and home is block and not block.guards_loads
        home = block.parent if block.is_loop or is_shared else home
        block = block.parent
    return home


def _memory_read_by(node: Node) -> frozenset[Variable]:
    if node.op != op.ADDRESS:
        return frozenset() if isinstance(node, Variable) and is_pointer(node) else node.free
    return _memory_read_by(node.args[0]) | node.args[1].free


def _settle(value: _Value, variable: Variable | None) -> Body:
    node = value.node
    args = tuple([_written(arg) for arg in value.args])
    value.result = make(node.op, node.type, args, node.value) if args != node.args else node
    value.length = sum(arg.length or 12 for arg in value.args) + (
        len(node.value) if node.op == op.INTRINSIC else 25 if node.op == op.VECTOR_LOAD else 3
    )
    if variable is None:
        is_wanted = value.uses > 1 or value.is_hoisted
        if (
            value.is_statement
            or _is_cheap(node)
            or not (is_wanted or (value.length > _LONGEST and not value.is_test))
        ):
            return []
        variable = Variable(describe(node), node.type, (node.lo, node.hi))
    definition, value.result, value.length = Let(variable, value.result), variable, 0
    return [definition]


def name_values(body: Body) -> Body:
    body = with_row_pointers(without_dead_code(body))
    namer = _Namer(body)
    namer.scan(body, _Block(None, set(), set()))
    return namer.build(body)
