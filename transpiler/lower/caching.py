"""Values that outlive a call: `memoize` and `debug_to_file`."""

from ..errors import HalideError
from ..ir import build, index
from ..ir.cfunction import CFunction
from ..ir.node import Node, Variable
from ..ir.stmt import Allocate, Body, ErrorCode, Evaluate, If, Let, Placement, Store, check
from ..ir.traverse import postorder
from ..ir.types import BOOL, DESCRIPTOR, I64, INDEX, TEXT, pointer_to
from .buffers import BufferArgument
from .externs import describe
from .graph import Producer, Source
from .scopes import Realization

_KEY = pointer_to(I64)
_DIGEST = CFunction("tp_digest", I64, (DESCRIPTOR,), pure=False)
_RECALL = CFunction("tp_recall", BOOL, (_KEY, INDEX, DESCRIPTOR), pure=False)
_REMEMBER = CFunction("tp_remember", INDEX, (_KEY, INDEX, DESCRIPTOR), pure=False)
_WRITE_NPY = CFunction("tp_write_npy", BOOL, (TEXT, DESCRIPTOR), pure=False)


def _dependencies(producer: Producer) -> list[Source]:
    found: list[Source] = [producer]
    for source in found:
        if isinstance(source, Producer):
            found += [s for s in source.sources() if s not in found]
    return found


def _as_word(node: Node) -> Node:
    if node.type.kind == "handle":
        return build.intrinsic("(int64_t)(intptr_t){}", I64, node)
    return build.cast(I64, build.reinterpret(node.type.unsigned, node) if node.type.is_float else node)


def memoized(realization: Realization, body: Body, number: int) -> Body:
    """The key holds all that the values depend on: the region, the Params, and a digest of each input."""
    producer = realization.producer
    words: list[Node] = [index.number(number), *(end for ends in realization.region for end in ends)]
    setup: Body = []
    for source in _dependencies(producer):
        if isinstance(source, BufferArgument):
            words += [] if source.embedded is not None else [_DIGEST(source.descriptor)]
            continue
        own = {variable for stage in source.bodies() for variable in stage.variables.values()}
        roots = [argument for argument in source.extern_arguments if isinstance(argument, Node)]
        for stage in source.bodies():
            roots += [
                *stage.expressions(),
                *stage.domain_conditions,
                stage.runs_if,
                *(e for r in stage.reductions.values() for e in r),
            ]
        words += [
            n
            for n in postorder(roots)
            if isinstance(n, Variable) and n not in own and n.type.kind != "opaque"
        ]
    key = Variable(f"{producer.name}_key", _KEY)
    setup.append(Allocate(key, I64, (index.number(len(words)),), Placement.STACK))
    setup += [Store(key, index.number(i), _as_word(word)) for i, word in enumerate(words)]
    views = [describe(x.name, x.stored, x.pointer, x.shape()) for x in realization.layouts]
    found = [Variable(f"{producer.name}_recalled", BOOL) for _ in views]
    length = index.number(len(words))
    lookups: Body = []
    saves: Body = []
    for element, (view, hit) in enumerate(zip(views, found, strict=True)):
        tag = Store(key, index.ZERO, build.const(I64, number << 16 | element))
        lookups += [tag, Let(hit, _RECALL(key, length, view.variable))]
        saves += [tag, Evaluate(_REMEMBER(key, length, view.variable))]
    return [*setup, *views, *lookups, If(build.logical_not(build.all_of(found)), [*body, *saves])]


def written_to_file(realization: Realization) -> Body:
    function = realization.producer.function
    path, at = function.schedule.debug_file, function.schedule.debug_file_at
    if path is None:
        return []
    if len(realization.layouts) > 1 or realization.store is not realization.scope or realization.folds:
        raise HalideError(
            f"debug_to_file cannot write {function.name} to {path}.",
            "use it on a Func with one value that is stored, unfolded, where it is computed.",
            at,
        )
    layout = realization.layouts[0]
    view = describe(function.name, layout.dtype, layout.pointer, layout.shape())
    written = _WRITE_NPY(build.text(path), view.variable)
    failure = f"Could not write {function.name} to {path}."
    return [view, *check(written, ErrorCode.debug_to_file_failed, failure, fix="check its folder.", at=at)]
