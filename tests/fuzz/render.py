"""A Case as Python source. What runs and what a repro shows are the same text."""

import inspect
import re
import textwrap

from . import harness, operations, scalars
from .case import INLINE_REDUCTIONS, Node, words

UNIT_STRIDE_LAYOUTS = (None, "padded", "flipped_rows")
# These give a bare Python int the type of the operand beside it.
_COERCING = ("add", "sub", "mul", "div", "mod", "lt", "le", "gt", "ge", "eq", "ne", "clamp")


def expression(node, bare=False):
    """With `bare`, an integer constant may be written as a Python int."""
    op, t = node.op, node.type
    if op == "const":
        if bare and t in scalars.INTEGERS and abs(node.attr) < 1 << 31:
            return str(node.attr)
        return f"hl.cast(hl.Bool(), {int(node.attr)})" if t == "bool" else f"hl.{t}({node.attr!r})"
    if op in ("var", "param"):
        return node.attr
    if op == "load" or op in INLINE_REDUCTIONS:
        name, element = node.attr
        text = _access(name, node.args) if op == "load" else f"hl.{op}({name}, {_listed(node.args)})"
        return text if element is None else f"{text}[{element}]"
    if op == "cast" and t != "bool":
        return f"hl.{t}({_listed(node.args)})"
    if op in ("cast", "saturating_cast"):
        return f"hl.{op}({scalars.spelling(t)}, {_listed(node.args)})"
    if op == "mux":
        return f"hl.mux({expression(node.args[0])}, [{_listed(node.args[1:])}])"
    symbol = operations.TABLE[op].symbol
    coerces = op in _COERCING or (op in ("min", "max") and t == "i32")
    args = [
        (_operand if symbol else expression)(arg, bare=i > 0 and coerces) for i, arg in enumerate(node.args)
    ]
    if op == "select" and node.args[1].op == "load":  # Halide takes two bare references for tuples
        args[1] = expression(Node("cast", t, node.args[1:2]))
    if symbol:
        return f"{symbol}{args[0]}" if len(args) == 1 else f"{args[0]} {symbol} {args[1]}"
    return f"hl.{op}({', '.join(args)})"


def _operand(node, bare):
    text = expression(node, bare)
    return f"({text})" if node.op in operations.TABLE and operations.TABLE[node.op].symbol else text


def _listed(nodes, bare=False):
    return ", ".join(expression(node, bare) for node in nodes)


def _access(name, indices):
    return f"{name}[{_listed(indices, bare=True) or '()'}]"


def image_name(spec):
    """The ImageParam's variable. A boundary condition takes over the input's own name."""
    return f"{spec.name}_image" if spec.boundary else spec.name


def _declarations(case):
    for spec in case.inputs:
        name = image_name(spec)
        yield f'{name} = hl.ImageParam({scalars.spelling(spec.type)}, {len(spec.dims)}, "{name}")'
        if spec.boundary:
            exterior = f", {expression(spec.exterior)}" if spec.exterior else ""
            yield f"{spec.name} = hl.BoundaryConditions.{spec.boundary}({name}{exterior})"
    for spec in case.params:
        yield f'{spec.name} = hl.Param({scalars.spelling(spec.type)}, "{spec.name}")'


def _definitions(case):
    for func in case.funcs:
        yield f'{func.name} = hl.Func("{func.name}")'
        for definition in func.definitions:
            values = _listed(definition.values)
            for domain in case.domains:
                if domain.name in words(values) or domain.name == definition.domain_name:
                    ranges = ", ".join(f"({_listed(pair, bare=True)})" for pair in domain.ranges)
                    yield f'{domain.name} = hl.RDom([{ranges}], "{domain.name}")'
                    yield from (f"{domain.name}.where({expression(p)})" for p in domain.where)
            values = f"({values})" if len(definition.values) > 1 else values
            yield f"{_access(func.name, definition.indices)} = {values}"


def _free_strides(case):
    loose = {name for name, layout in case.layouts if layout not in UNIT_STRIDE_LAYOUTS}
    for spec in case.inputs:
        if spec.name in loose and spec.dims:
            yield f"{image_name(spec)}.dim(0).set_stride(hl.Expr())"
    for func in case.funcs:
        for i in range(len(func.types)) if func.name in loose and func.dims else ():
            buffer = f"output_buffers()[{i}]" if len(func.types) > 1 else "output_buffer()"
            yield f"{func.name}.{buffer}.dim(0).set_stride(hl.Expr())"


def build_function(case, declare_strides):
    """The source of `build(hl)`, which returns the Pipeline and its arguments by name."""
    loops = sorted(w for w in words(" ".join(case.schedule)) if re.fullmatch(r"[xycur][oit]\d+|u\d+", w))
    arguments = [f'"{s.name}": {image_name(s)}' for s in case.inputs]
    arguments += [f'"{s.name}": {s.name}' for s in case.params]
    lines = [
        'x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")',
        *_declarations(case),
        *_definitions(case),
        "",
        *(f'{name} = hl.{"RVar" if name[0] == "r" else "Var"}("{name}")' for name in loops),
        *case.schedule,
        *(_free_strides(case) if declare_strides else ()),
        f"return hl.Pipeline([{', '.join(case.outputs)}]), {{{', '.join(arguments)}}}",
    ]
    return "def build(hl):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def _literal(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_literal, value)) + "]"
    if hasattr(value, "dtype"):
        return f"np.array({value.tolist()}, {value.dtype.name!r})"
    return repr(value)


def repro(job, heading):
    """A program that does what the job did. Its JIT form takes another module's name as an argument."""
    if job.compiler:
        imports = "import numpy as np\n\nfrom tests.fuzz.sanitize import check_sanitized\n"
        call = f"check_sanitized(hl, build, RUNS, {job.target!r}, {job.compiler!r}, tempfile.mkdtemp())"
    else:
        imports = inspect.getsource(harness).split("\n", 2)[2]
        call = f"check_jit(hl, build, RUNS, {job.target!r})"
    runs = "".join(f"    {_literal(run)},\n" for run in job.runs)
    return (
        f"{textwrap.indent(heading, '# ')}\n\n\n{job.source}\n\n"
        f"import importlib\nimport sys\nimport tempfile\nfrom math import inf, nan\n\n{imports}\n\n"
        f"# Arrays are indexed [x, y, ...]; those under 'outputs' hold the expected values.\n"
        f"RUNS = [\n{runs}]\n"
        f"hl = importlib.import_module(sys.argv[1] if sys.argv[1:] else {job.module!r})\n"
        f'{call}\nprint("passed")\n'
    )
