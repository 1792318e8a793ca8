"""Updates that threads contend for: one instruction if there is one, or a loop of compare and swap."""

from ..errors import HalideError
from ..ir import build, index, op
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Assign, AtomicAdd, Body, Evaluate, Exclusive, If, Let, Store, While, base_pointer, walk
from ..ir.term import Term
from ..ir.traverse import Rewriter, find
from ..ir.types import BOOL, POINTER, U32, U64, DType, c_name, opaque
from .dialects import Dialect


def swap(word: Node, old: Node, new: Node) -> Node:
    """Stores `new` if the word is `old`, and gives what it was."""
    return CFunction(f"tp_swap{old.type.bits}", old.type, (word.type, old.type, old.type), pure=False)(
        word, old, new
    )


def require_single_updates(body: Body, stage: str) -> None:
    for stmt in walk(body):
        inner = [*walk(stmt.body)] if isinstance(stmt, Exclusive) else []
        stores = [s for s in inner if isinstance(s, Store)]
        tests = [s.condition for s in inner if isinstance(s, If)]
        if len(stores) > 1 or any(base_pointer(s.pointer) in test.free for s in stores for test in tests):
            raise HalideError(
                f"atomic: {stage} updates several values at once, or conditionally on their old ones, "
                "and a GPU can do that only for one value.",
                "use rfactor, or keep this stage on the CPU.",
            )


def _as_bits(value: Node) -> Term:
    dtype = value.type
    return Term((build.reinterpret if dtype.is_float else build.cast)(dtype.unsigned, value))


def _retried(store: Store, element: DType, old_values: list[Node]) -> Body:
    """A narrow element is swapped with the whole word that holds it."""
    bits, name = U64 if element.bits == 64 else U32, base_pointer(store.pointer).name
    address = build.address(store.pointer, store.offset)
    space = c_name(address.type).removesuffix(f"{c_name(element)} *")
    at, shift = Variable(f"{name}_at", opaque(f"{space}{c_name(bits)} *")), Term(build.const(bits, 0))
    if element.bits < 32:
        inside = build.assume(
            build.intrinsic("(uint32_t)((uint64_t){} % 4)", U32, address), 0, 4 - element.bytes
        )
        shift = Term(inside) * 8
        address = build.intrinsic(f"(({space}uint8_t *){{}} - {{}})", POINTER, address, inside)
    word, seen, waits = Variable(f"{name}_word", bits), Variable("seen", bits), Variable("is_pending", BOOL)
    old = (Term(word) >> shift).to(element.unsigned)
    held = old.bits_as(element) if element.is_float else old.to(element)
    new = _as_bits(Rewriter(replacements=dict.fromkeys(old_values, held.node))(store.value)).to(bits) << shift
    if element.bits < 32:
        new = new | (Term(word) & ~(Term(build.const(bits, element.unsigned.hi)) << shift))
    attempt: Body = [
        Let(seen, swap(at, word, new.node)),
        Assign(waits, build.binary(op.NE, seen, word)),
        Assign(word, seen),
    ]
    return [
        Let(at, build.intrinsic(f"({c_name(at.type)}){{}}", at.type, address)),
        Let(word, build.load(at, index.ZERO, bits), mutable=True),
        Let(waits, build.TRUE, mutable=True),
        While(waits, attempt),
    ]


def _update(store: Store, dialect: Dialect) -> Body:
    pointer, value = base_pointer(store.pointer), store.value
    if isinstance(store, AtomicAdd):
        value = build.add(build.load(store.pointer, store.offset, value.type), value)
        store = Store(store.pointer, store.offset, value)
    olds = [load for load in find([value], op.LOAD) if load.args == (store.pointer, store.offset)]
    others = [arg for arg in value.args if arg not in olds]
    template = dialect.atomics.get((value.op, value.type))
    if template and len(value.args) == 2 and len(others) == 1 and pointer not in others[0].free:
        return [
            Evaluate(
                build.intrinsic(template, POINTER, build.address(store.pointer, store.offset), others[0])
            )
        ]
    return _retried(store, value.type, olds)


def with_atomics(body: Body, dialect: Dialect, is_contended: bool = False) -> Body:
    result: Body = []
    for stmt in body:
        if isinstance(stmt, Exclusive):
            result += with_atomics(stmt.body, dialect, is_contended=True)
        elif isinstance(stmt, Store) and (is_contended or isinstance(stmt, AtomicAdd)):
            result += _update(stmt, dialect)
        else:
            result.append(stmt.changed(body=lambda inner: with_atomics(inner, dialect, is_contended)))
    return result
