"""A parallel loop, through OpenMP or through the task hook."""

import enum

from ..ir import index
from ..ir.stmt import ParallelFor
from ..lower.memory import THREAD
from ..lower.platform import USER_CONTEXT
from .expressions import UNARY
from .text import declaration
from .wrapping import wrapped
lazy from .statements import Statements


class Threads(enum.Enum):
    NONE = enum.auto()
    OPENMP = enum.auto()
    TASKS = enum.auto()


def openmp(directive: str) -> list[str]:
    return ["#ifdef _OPENMP", f"#pragma omp {directive}", "#endif"]


_SHARE = """\
typedef struct {{
    int64_t first, count, team;
{fields}
}} {name}_arguments;

/* One thread's share of the iterations. */
static int {name}(void *user_context, int thread, uint8_t *closure) {{
    const {name}_arguments *in = (const {name}_arguments *)(void *)closure;
    const int64_t end = in->first + in->count * (thread + 1) / in->team;
{body}
    return 0;
}}"""


class ParallelLoops:
    def __init__(self, statements: Statements, loop: ParallelFor) -> None:
        self._statements, self._loop, self._text = statements, loop, statements.text
        self._task = statements.context.name_of(loop.task)

    def lines(self, indent: str) -> list[str]:
        statements, loop, inner = self._statements, self._loop, indent + "    "
        if statements.context.threads is Threads.TASKS and not loop.threads.is_const:
            return self._through_hook(indent)
        status = statements.names.fresh("status") if loop.task.result else ""
        if loop.threads.is_const:
            lines = self._calls("0", status, indent)
        else:
            threads = self._text.code(loop.threads).within(UNARY)
            thread = statements.context.use("tp_thread") + "()" if THREAD in loop.arguments else ""
            reduction = f" reduction(min : {status})" * bool(status)
            lines = [
                f"{indent}if ({threads} > 1) {{",
                *openmp(f"parallel for num_threads((int){threads}) schedule(static){reduction}"),
                *self._calls(thread, status, inner),
                f"{indent}}} else {{",
                *self._calls("0", status, inner),
                f"{indent}}}",
            ]
        if not status:
            return lines
        return [f"{indent}int {status} = 0;", *lines, f"{indent}if ({status}) return {status};"]

    def _calls(self, thread: str, status: str, indent: str) -> list[str]:
        statements, loop, names = self._statements, self._loop, self._statements.names
        with names.scope():
            names.of[THREAD] = thread
            head = statements.loop_head(loop.variable, loop.lo, loop.hi)
            call = f"{self._task}({', '.join(map(self._text, (loop.variable, *loop.arguments)))});"
            result = names.fresh("result")
            # An extern stage may fail with a positive number.
            least = (
                f"if ({result} != 0) {status} = {result} < 0 ? {result} : halide_error_code_generic_error;"
            )
            return statements.braced(
                head, [], indent, (f"const int {result} = {call}", least) if status else (call,)
            )

    def _through_hook(self, indent: str) -> list[str]:
        statements, loop, text, names = self._statements, self._loop, self._text, self._statements.names
        context, task = statements.context, loop.task
        share = context.fresh_global(f"{self._task}_share")
        given = {THREAD: "thread", USER_CONTEXT: "user_context"}
        carried = [parameter for parameter in task.parameters[1:] if parameter not in given]
        own = names.nested(inherits=False)
        for name in ("first", "count", "team"):
            own.reserve(name)
        fields = [f"    {declaration(text.type_of(p), own.declare(p))};" for p in carried]
        passed = ", ".join(["i", *(given.get(p) or f"in->{own.of[p]}" for p in task.parameters[1:])])
        call = [f"const int status = {self._task}({passed});", "if (status != 0) return status;"]
        body = [
            *["    (void)user_context;"] * (USER_CONTEXT not in task.parameters),
            "    for (int64_t i = in->first + in->count * thread / in->team; i < end; i++) {",
            *(
                line
                for each in (call if task.result else [f"{self._task}({passed});"])
                for line in wrapped(each, " " * 8)
            ),
            "    }",
        ]
        context.define_text(share, _SHARE.format(name=share, fields="\n".join(fields), body="\n".join(body)))
        closure, status = names.fresh("closure"), names.fresh("status")
        values = ", ".join(map(text, (loop.lo, index.extent(loop.lo, loop.hi), loop.threads, *carried)))
        hook = f"{context.use('halide_do_par_for')}({statements.user_context()}, {share}, 0"
        lines = (
            f"{share}_arguments {closure} = {{{values}}};",
            f"const int {status} = {hook}, (int){closure}.team, (uint8_t *)&{closure});",
            f"if ({status} != 0) return {status};",
        )
        return [line for each in lines for line in statements.wrapped(each, indent)]
