"""The identifiers and the directives that a script is made of."""

import keyword
import re
from collections import Counter

from ..ir.node import Variable
from ..program.function import Function
from ..program.parameter import BufferParameter
from .plan import Stage
from .survey import Survey


def is_made_up(name: str) -> bool:
    """Whether it may come from a counter, and so differ in another process."""
    return bool(re.match(r"(f|p|b|lambda)\d+($|_(in|clone|global|intm))", name))


class Words:
    """Identifiers for Funcs and variables, and the lines that define them."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._taken = survey, {"hl", "pipeline", "_"}
        self._known: dict[object, str] = {}
        self._counts = Counter(item.name for item in (*survey.functions, *survey.parameters))
        self._loop_names = {v.name for f in survey.functions for s in f.stages for v in s.schedule.roots}
        self._inputs = sorted(
            (p for p in survey.parameters if isinstance(p, BufferParameter)), key=lambda p: p.is_literal
        )
        self.lookups: list[str] = []
        self._variables: list[str] = []
        self._new: dict[str, list[str]] = {"Var": [], "RVar": []}

    def fresh(self, name: str) -> str:
        word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:40] or "f"
        word = f"_{word}" if word[0].isdigit() else f"v{word}" if keyword.iskeyword(word) else word
        word = next(
            w
            for i in range(1, len(self._taken) + 2)
            if (w := f"{word}_{i}" if i > 1 else word) not in self._taken
        )
        self._taken.add(word)
        return word

    def of(self, source: Function | BufferParameter) -> str:
        if source not in self._known:
            is_func = isinstance(source, Function)
            listed: list[object] = [*self._survey.functions] if is_func else [*self._inputs]
            is_named = self._counts[source.name] == 1 and not is_made_up(source.name)
            key = quoted(source.name) if is_named else listed.index(source)
            stem = source.name.rstrip("0123456789") if is_made_up(source.name) else source.name
            word = self._known[source] = self.fresh(source.name if is_named else f"{stem}_{key}")
            self.lookups.append(f"{word} = pipeline.get_{'func' if is_func else 'input'}({key})")
        return self._known[source]

    def variables(self, function: Function, stage: int) -> dict[Variable, str]:
        """Directives match variables by name, so one identifier serves all that share one."""
        domain = function.stages[stage].domain
        groups = [
            (function.args, "args()"),
            (domain.variables if domain else (), f"rvars({stage - 1 or ''})"),
        ]
        for variables, method in groups:
            if any(v.name not in self._known for v in variables):
                for v in variables:
                    is_made_up = re.fullmatch(r"[vr_]\d+(\$.*)?", v.name)
                    usual = ("r" if v.source else "") + "xyzw"[min(variables.index(v), 3)]
                    self._known[v.name] = self._known.get(v.name) or self.fresh(
                        usual if is_made_up else v.name
                    )
                listed = ", ".join(self._known[v.name] for v in variables)
                self._variables.append(
                    f"{listed if len(variables) > 1 else f'[{listed}]'} = {self.of(function)}.{method}"
                )
        return {v: self._known[v.name] for variables, _ in groups for v in variables}

    def new(self, role: str, kind: str = "Var") -> str:
        if (role, kind) not in self._known:
            while (word := self.fresh(role)) in self._loop_names:
                continue
            self._known[role, kind] = word
            self._new[kind].append(word)
        return self._known[role, kind]

    def definitions(self) -> list[str]:
        lines = [*self.lookups, *self._variables]
        for kind, words in self._new.items():
            lines += [f"{', '.join(words)} = " + ", ".join(f'hl.{kind}("{word}")' for word in words)] * bool(
                words
            )
        return lines


def quoted(text: str) -> str:
    return f'"{text}"' if re.fullmatch(r"[\w .-]*", text) else ascii(text)


class Loops:
    """One stage's directives. `order` has its loops, innermost first."""

    def __init__(self, words: Words, stage: Stage) -> None:
        function, body = stage.func.producer.function, stage.body
        names = words.variables(function, body.stage)
        self.name = {own: names[variable] for variable, own in body.variables.items()}
        self.subject = words.of(function) + f".update({body.stage - 1 or ''})" * bool(body.stage)
        self.reductions, self.pure = (
            [self.name[v] for v in group] for group in (body.reductions, body.pure.values())
        )
        self.order = [*self.reductions, *self.pure]
        self.calls: list[str] = []

    def call(self, method: str, *args: object) -> None:
        self.calls.append(f"{method}({', '.join(map(str, args))})")

    def split(self, old: str, outer: str, inner: str, factor: int) -> None:
        self.call("split", old, outer, inner, factor)
        at = self.order.index(old)
        self.order[at : at + 1] = inner, outer

    def arrange(self, inner: list[str], outer: list[str]) -> None:
        """The loops that neither list has stay between them."""
        order = [*inner, *(loop for loop in self.order if loop not in inner + outer), *outer]
        if order != self.order:
            self.call("reorder", *order)
        self.order = order
