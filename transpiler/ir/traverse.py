"""Walks over expression graphs. Each visits a shared node once, and none recurses."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from .build import rebuild
from .node import Node, Variable

Rule = Callable[[Node], Node]


def postorder(roots: Iterable[Node], enter: Callable[[Node], bool] | None = None) -> list[Node]:
    """Each node once, after its operands. Nodes that `enter` refuses are left out, with all below them."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            if enter is None or enter(node):
                stack.append((node, True))
                stack += [(arg, False) for arg in node.args[::-1]]
    return order


def find(roots: Iterable[Node], *names: str) -> list[Node]:
    return [node for node in postorder(roots) if node.op in names]


def use_counts(roots: Iterable[Node]) -> Counter[Node]:
    roots = list(roots)
    counts = Counter(roots)
    for node in postorder(roots):
        counts.update(node.args)
    return counts


class Rewriter:
    """Rebuilds expressions from the leaves up, passing each node through a rule, and remembers the results.

    Only nodes that mention one of `touching` are visited, if that is given.
    """

    def __init__(
        self,
        rule: Rule | None = None,
        replacements: Mapping[Node, Node] | Mapping[Variable, Node] | None = None,
        touching: frozenset[Variable] | None = None,
    ) -> None:
        self.rule = rule
        self.done: dict[Node, Node] = dict(replacements.items()) if replacements else {}
        self.touching = touching

    def __call__(self, root: Node) -> Node:
        done, rule, touching = self.done, self.rule, self.touching
        stack = [root]
        while stack:
            node = stack[-1]
            if node in done:
                stack.pop()
            elif touching is not None and touching.isdisjoint(node.free):
                done[node] = node
            elif waiting := [arg for arg in node.args if arg not in done]:
                stack += waiting[::-1]
            else:
                result = rebuild(node, tuple([done[arg] for arg in node.args]))
                if rule:
                    result = rule(result)
                done[node] = result.called(node.hint) if node.hint and node.args else result
        return done[root]


def substitution(values: Mapping[Variable, Node]) -> Rewriter:
    return Rewriter(replacements=values, touching=frozenset(values))


def substitute(node: Node, values: Mapping[Variable, Node]) -> Node:
    return substitution(values)(node)
