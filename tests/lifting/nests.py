"""Random C loop nests. Each is a function of (out, a, b, w, h, stride, k) that returns a long long."""

import contextlib
import random
from typing import NamedTuple

INTEGERS = ["uint8_t"] * 4 + ["int8_t", "uint16_t", "int16_t", "int16_t", "int32_t", "uint32_t", "int64_t"]
FLOATS = ["float"] * 3 + ["double"]
PRELUDE = """\
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#define MIN(p, q) ((p) < (q) ? (p) : (q))
#define MAX(p, q) ((p) > (q) ? (p) : (q))
static const int8_t taps[3][3] = {{1, -2, 1}, {0, 5, 3}, {-1, 2}};
static const uint16_t curve[16] = {0, 9, 4000, 17, 65535, 3, 8, 21, 500, 1, 2, 77, 300, 12, 6, 40000};

static inline int limit(int v, int lo, int hi) {
    if (v < lo) return lo;
    return v > hi ? hi : v;
}

static void order(int *p, int *q) {
    if (*p > *q) {
        int t = *p;
        *p = *q;
        *q = t;
    }
}
"""


class Nest(NamedTuple):
    """Unless `is_exact`, the data decides which elements are touched."""

    name: str
    text: str
    types: list[str]
    is_exact: bool


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.lines, self.depth, self.count = self.random.choice, [], 1, 0
        self.has_floats = self.chance(0.25)
        self.types = {name: self.type() for name in ("out", "a", "b")}
        if self.chance(0.4):
            self.types = dict.fromkeys(self.types, self.types["a"])
        self.values, self.loads, self.is_exact, self.is_conditional = [], [], True, False

    def chance(self, share):
        return self.random.random() < share

    def type(self):
        return self.pick(FLOATS if self.has_floats and self.chance(0.7) else INTEGERS)

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    def fresh(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    @contextlib.contextmanager
    def block(self, head, tail="}"):
        self.line(f"{head} {{")
        self.depth, values, loads = self.depth + 1, [*self.values], [*self.loads]
        yield
        self.depth, self.values, self.loads = self.depth - 1, values, loads
        self.line(tail)

    @contextlib.contextmanager
    def conditionally(self):
        was, self.is_conditional = self.is_conditional, True
        yield
        self.is_conditional = was

    @contextlib.contextmanager
    def loop(self, v, end, is_plain=False):
        lo, hi = self.pick([(0, end)] * 4 + [(1, f"{end} - 1"), (2, end), (0, f"{end} / 2")])
        heads = [f"for (int {v} = {lo}; {v} < {hi}; {v}++)"] * 4 + [
            f"for (int {v} = {lo}; {v} <= {hi} - 1; ++{v})",
            f"for (long {v} = {lo}; {hi} > {v}; {v} += 1)",
            f"for (int {v} = {hi} - 1; {v} >= {lo}; {v}--)",
            f"for (int {v} = {hi}; {v}-- > {lo};)",
            f"for (int {v} = {lo}; {v} < {hi}; {v} += {self.pick([2, 3])})",
            f"for (size_t {v} = 0; {v} != (size_t){end}; {v} = {v} + 1)",
            f"for (int16_t {v} = {lo}; {v} < {hi}; {v}++)",
        ]
        with self.block(f"for (int {v} = 0; {v} < {end}; {v}++)" if is_plain else self.pick(heads)):
            self.values += [(f"(int){v}", False)] * self.chance(0.3)
            yield

    def leaf(self):
        if self.loads and self.chance(0.55):
            self.is_exact &= not self.is_conditional
            return self.pick(self.loads)()
        if self.values and self.chance(0.75):
            return self.pick(self.values)
        if self.has_floats and self.chance(0.5):
            return self.pick(["0.5f", "0.299f", "1.0", "-3.25f", "1e-2"]), True
        return self.pick(["k", "1", "2", "3", "7", "(-5)", "128", "255", "1000", "3u", "'a'", "0x80u"]), False

    def integer(self, depth):
        text, is_float = self.expression(depth)
        return f"(int)({text})" if is_float else text

    def condition(self, depth=1):
        test = f"{self.expression(depth)[0]} {self.pick(['<', '>', '<=', '>=', '==', '!='])} {self.leaf()[0]}"
        if self.chance(0.2):
            with self.conditionally():
                return f"({test} {self.pick(['&&', '||'])} {self.condition(0)})"
        return self.pick([test] * 5 + [f"!({test})", f"({self.integer(0)} & 1)"])

    def expression(self, depth):
        """Its text, and whether it is a float."""
        if depth == 0:
            return self.leaf()
        pick, kind = self.pick, self.random.randrange(14)
        if kind < 6:
            (p, is_p_float), (q, is_q_float) = (
                self.expression(depth - 1),
                self.expression(pick([0, depth - 1])),
            )
            forms = ["({} + {})"] * 3 + ["({} - {})"] * 2 + ["({} * {})"] * 2 + ["MIN({}, {})", "MAX({}, {})"]
            return pick(forms).format(p, q), is_p_float or is_q_float
        if kind == 6:
            test = self.condition(depth - 1)
            with self.conditionally():
                (p, is_p_float), (q, is_q_float) = self.expression(depth - 1), self.leaf()
            return f"({test} ? {p} : {q})", is_p_float or is_q_float
        if kind == 7:
            return f"({pick(INTEGERS)})({self.integer(depth - 1)})", False
        if kind == 8 and self.has_floats:
            forms = [
                "fabsf({})",
                "sqrtf(fabsf({}))",
                "floor({})",
                "({} / 3.0f)",
                "roundf({})",
                "fminf({}, 9)",
            ]
            return pick([*forms, "(float)({})"]).format(self.expression(depth - 1)[0]), True
        if kind == 9:
            symbol = pick(["&", "|", "^", "/", "%"])
            return f"({self.integer(depth - 1)} {symbol} ({self.integer(0)} | 1))", False
        forms = ["({} >> 1)", "({} >> 4)", "({} >> (k & 7))", "((unsigned){} << 3)", "({} / 4)", "({} / 9)"]
        forms += ["({} % 8)", "({} / -3)", "(-{})", "(~{})", "abs((int){})", "limit({}, 0, 255)", "(!{})"]
        return pick([*forms, "curve[{} & 15]", "({} & 255)"]).format(self.integer(depth - 1)), False

    def converted(self, ctype, depth=2):
        """Floats go through int, since their conversion to a narrow type is often undefined."""
        return self.expression(depth)[0] if ctype in FLOATS else self.integer(depth)

    def assign(self, place, ctype):
        symbols = ["="] * 6 + ["+=", "-="] + (["*="] if ctype in FLOATS else ["^=", "|="])
        self.line(f"{place} {self.pick(symbols)} {self.converted(ctype, self.pick([1, 2, 2, 3]))};")

    def choose(self, place, ctype):
        if self.chance(0.2):
            with self.block(f"switch ({self.integer(0)} & 3)"), self.conditionally():
                for label in ("case 0:", "case 2:", "default:"):
                    self.line(label)
                    self.assign(place, ctype)
                    self.line(self.pick(["break;", "break;", ";"]))
            return
        for head in [f"if ({self.condition()})", "else"][: self.pick([1, 2])]:
            with self.block(head), self.conditionally():
                self.assign(place, ctype)

    def temporaries(self):
        for _ in range(self.pick([0, 0, 1, 1, 2])):
            name, ctype = self.fresh("t"), self.pick([self.type(), "int"])
            self.line(f"{ctype} {name} = {self.converted(ctype)};")
            if self.chance(0.3):
                self.choose(name, ctype)
            elif ctype == "int" and self.chance(0.3):
                self.line(f"int {name}b = {self.integer(1)};")
                self.line(f"order(&{name}, &{name}b);")
            self.values += [(name, ctype in FLOATS)] * 2

    def store(self, place, ctype):
        self.temporaries()
        if self.chance(0.15):
            self.is_exact = False
            self.choose(place, ctype)
        else:
            self.assign(place, ctype)
            if self.chance(0.1):
                self.assign(place, ctype)

    def read(self, array, place):
        """`place` gives an index each time that it is called."""
        self.loads.append(lambda: (f"{array}[{place()}]", self.types[array] in FLOATS))

    def near(self, v, end):
        step = self.pick([-2, -1, 1, 2])
        plain = [v] * 8 + [f"({v} + {step})"] * 3
        return self.pick([*plain, f"limit({v} + {step}, 0, {end} - 1)", f"({end} - 1 - {v})", f"({v} / 2)"])

    def reads_in_plane(self, arrays="ab", channel=""):
        for array in arrays:
            rows = self.pick(["{y} * stride + {x}"] * 5 + ["{x} + w * {y}", "{x} * h + {y}", "{y}", "{x}"])
            rows = f"({rows}){channel}" if channel else self.pick([rows] * 6 + ["{y} * stride + 2 * {x}"])
            self.read(array, lambda r=rows: r.format(x=self.near("x", "w"), y=self.near("y", "h")))

    @contextlib.contextmanager
    def plane(self):
        outer, inner = self.pick([(("y", "h"), ("x", "w"))] * 3 + [(("x", "w"), ("y", "h"))])
        with self.loop(*outer), self.loop(*inner):
            yield

    def accumulate(self, place, ctype):
        term = self.converted(ctype, self.pick([0, 1, 2]))
        forms = ["{0} += {1};"] * 4 + [
            "{0} = MAX({0}, {1});",
            "if ({1} < {0}) {0} = {1};",
            "{0} = {0} - {1};",
        ]
        forms += ["{0} = {0} / 2 + {1};"] + ["{0} ^= {1};", "if ({1} > 40) {0}++;"] * (ctype not in FLOATS)
        form = self.pick(forms)
        self.is_exact &= "++" not in form
        self.line(form.format(place, term))

    def shape_row(self):
        with self.loop("x", "w"):
            for array in self.pick(["ab", "ab", ("a", "out")]):
                self.read(
                    array, lambda a=array: "x" if a == "out" and self.chance(0.8) else self.near("x", "w")
                )
            if self.chance(0.15):
                self.line(f"if ({self.condition()}) {self.pick(['continue'] * 4 + ['break'])};")
                self.is_exact = False
            self.store(f"out[{self.pick(['x'] * 4 + ['2 * x', 'w - 1 - x', 'x + k'])}]", self.types["out"])

    def shape_plane(self):
        with self.plane():
            self.reads_in_plane()
            if self.chance(0.2):
                test = self.pick(["x == 0 || y == 0", "x < 2", "x + 1 >= w", "(x + y) & 1", "y > x", "k > 3"])
                self.line(f"if ({test}) {{ {self.pick(['', 'out[y * stride + x] = 9;'])} continue; }}")
                self.store("out[y * stride + x]", self.types["out"])
            else:
                place = self.pick(["y * stride + x"] * 3 + ["y * w + x", "x * h + y", "(h - 1 - y) * w + x"])
                self.store(f"out[{place}]", self.types["out"])

    def shape_channels(self):
        count = self.pick([2, 3, 4, "k"])
        with self.plane():
            if count == "k" or self.chance(0.5):
                with self.block(f"for (int c = 0; c < {count}; c++)"):
                    self.reads_in_plane(channel=f" * {count} + c")
                    self.store(f"out[(y * w + x) * {count} + c]", self.types["out"])
                return
            for c in range(count):
                self.reads_in_plane("a", f" * {count} + {c}")
            for c in self.random.sample(range(count), self.pick([count, count, 1])):
                self.store(f"out[y * stride + {count} * x + {c}]", self.types["out"])

    def shape_pointers(self):
        step = self.pick([1, 1, 2, 3])
        with self.loop("y", "h", is_plain=True):
            self.line(f"const {self.types['a']} *p = a + y * stride;")
            self.line(f"{self.types['out']} *q = {self.pick(['out', '&out[0]'])}, *end = q + w;")
            self.line("int n = w;")
            self.types["p"] = self.types["a"]
            with self.block(
                self.pick(["while (q < end)", "while (n--)", "for (; n > 0; n--)", "while (q != end)"])
            ):
                self.read("p", lambda: self.random.randrange(step + 1))
                self.temporaries()
                self.line(f"*q++ = {self.converted(self.types['out'])};")
                self.line(f"p += {step};")
            self.line(self.pick(["out += stride;", "out = q;"]))

    def shape_window(self):
        radius, ctype = self.pick([1, 1, "k % 3"]), self.pick(["int", self.type()])
        with self.plane():
            self.line(f"{ctype} s = {self.pick([0, 0, 8])};")
            span = f"for (int {{0}} = -({radius}); {{0}} <= {radius}; {{0}}++)"
            with self.block(span.format("j")), self.block(span.format("i")):
                place = "(y + j) * stride + x + i"
                if self.chance(0.3):
                    place = "limit(y + j, 0, h - 1) * stride + limit(x + i, 0, w - 1)"
                elif self.chance(0.4):
                    self.line("int u = x + i, v = y + j;")
                    self.line("if (u < 0 || u >= w || v < 0 || v >= h) continue;")
                self.read("a", lambda: place)
                self.values += [("taps[j + 1][i + 1]", False)] * (radius == 1)
                self.accumulate("s", ctype)
            self.values += [("s", ctype in FLOATS)] * 4
            self.line(f"out[y * w + x] = {self.pick(['(int)s / 9', self.converted(self.types['out'], 1)])};")

    def shape_total(self):
        ctype = self.pick(["int", "long long", "unsigned", self.type()])
        self.line(f"{ctype} s = {self.pick([0, 0, 'k', 100])};")
        self.line("int at = -1;")
        with self.plane():
            self.reads_in_plane()
            self.temporaries()
            if self.chance(0.25):
                term = self.converted(ctype, 0)
                self.line(f"if ({term} {self.pick(['>', '>=', '<'])} s) {{ s = {term}; at = y * w + x; }}")
            else:
                self.accumulate("s", ctype)
            if self.chance(0.25):
                self.store("out[y * w + x]", self.types["out"])
        self.line("result = (long long)s + at;")

    def shape_lines(self):
        (v, end), inner = self.random.sample([("y", "h"), ("x", "w")], 2)
        ctype, is_in_place = self.pick(["int", self.type()]), self.chance(0.4)
        with self.loop(v, end):
            self.line(self.pick([f"out[{v}] = 0;", ""]) if is_in_place else f"{ctype} s = b[{v}] > 3;")
            with self.loop(*inner):
                self.reads_in_plane()
                self.accumulate(*((f"out[{v}]", self.types["out"]) if is_in_place else ("s", ctype)))
            self.line("" if is_in_place else f"out[{v}] = (int)s;")

    def shape_histogram(self):
        self.is_exact = False
        with self.plane():
            self.reads_in_plane()
            place = self.pick(["(uint8_t){}", "{} & 63", "limit({}, 0, 99)"]).format(self.integer(1))
            self.line(f"out[{place}]{self.pick(['++', f' += {self.integer(0)}', ' -= 2', ' = x'])};")

    def shape_stages(self):
        ctype = self.types["middle"] = self.type()
        size = "(w + 4) * (h + 4)"
        is_allocated = self.chance(0.5)
        self.line(
            f"{ctype} *middle = malloc({size} * sizeof *middle);"
            if is_allocated
            else f"{ctype} middle[{size}];"
        )
        with self.loop("y", "h + 2", is_plain=True), self.loop("x", "w + 2", is_plain=True):
            self.reads_in_plane()
            self.line(f"middle[y * (w + 2) + x] = {self.converted(ctype)};")
        with self.plane():
            self.read(
                "middle", lambda: f"(y + {self.pick([0, 1, 2])}) * (w + 2) + x + {self.pick([0, 1, 2])}"
            )
            self.store("out[y * stride + x]", self.types["out"])
        self.line("free(middle);" * is_allocated)


_SHAPES = [name for name in vars(_Writer) if name.startswith("shape_")] + ["shape_plane"]


def nest(seed):
    writer, name = _Writer(seed), f"nest_{seed}"
    types = [*writer.types.values()]
    for _ in range(writer.pick([1, 1, 1, 1, 2])):
        with writer.block(""):
            getattr(writer, writer.pick(_SHAPES))()
    pointers = f"{types[0]} *out, const {types[1]} *a, const {types[2]} *b"
    head = f"long long {name}({pointers}, int w, int h, int stride, int k) {{\n    long long result = 0;"
    body = [line for line in writer.lines if line.strip()]
    return Nest(name, "\n".join([head, *body, "    return result;\n}\n"]), types, writer.is_exact)
