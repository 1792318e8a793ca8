"""Ways of writing C that the sample kernels do not use."""

import subprocess

import numpy as np
import pytest

import transpiler as hl
from transpiler.lifting.verify import verify

from .fuzz import translated

HEAD = """\
#include <float.h>
#include <math.h>
#include <stdint.h>
#define EACH for (int i = 0; i < n; i++)
typedef struct { int16_t re, im; } pair;
typedef enum { LOW = 10, HIGH = 100 } level;
typedef struct { uint8_t *data; int width, height, stride; void (*done)(void); } image_t;
typedef struct { uint32_t sum; struct { float gain; } inner; int16_t taps[200]; } state;
"""
LIFTED = {
    "to_end": "(const int16_t *p, const int16_t *end, int16_t *o) { while (p != end) *o++ = *p++ / 3; }",
    "from_end": "(uint8_t *p, uint8_t *end) { for (; end > p; p++) *p += 3; }",
    "back": "(uint8_t *p, uint8_t *end) { while (end != p) *--end += 3; }",
    "text": '(uint8_t *p, int n) { const char t[] = {"a\\x6" "4"}; EACH p[i] = t[p[i] % sizeof t]; }',
    "texts": '(char *p, int n) { const char t[][4] = {"ab", "cde"}; EACH p[i] = t[1][p[i] & 3] + sizeof t; }',
    "literal": "(char *p, int n) { EACH p[i] = \"0123\"[p[i] & 3] + '\\e' + (p[i] == '\\xff') + '\\177'; }",
    "named": "(uint8_t *p, int n) { const uint8_t t[] = {[2] = 4, 7}; EACH p[i] = t[p[i] % sizeof t]; }",
    "pairs": "(pair *p, int n) { EACH { pair t = {.im = p[i].re}; p[i] = (pair){t.im + p[i].im, t.re}; } }",
    "sanitize": "(float *p, int n) { EACH p[i] = isfinite(1 / rintf(p[i])) ? isinf(p[i] * FLT_MAX) : NAN; }",
    "epsilon": "(double *p, int n) { EACH p[i] += DBL_EPSILON * M_PI; }",
    "mode": "(uint8_t *p, int n, level t) { EACH p[i] = t == LOW ? p[i] - t : p[i] > t; }",
    "planes": "(int16_t **in, int16_t *o, int n) { EACH o[i] = in[0][i] + in[1][i]; }",
    "rows": "(uint8_t **p, int n, int h) { for (int y = 1; y < h; y++) EACH p[y][i] += p[y - 1][i]; }",
    "invert": """(const image_t *a, image_t b) {
        for (int y = 0; y < a->height; y++)
            for (int x = 0; x < a->width; x++) b.data[y * b.stride + x] = ~a->data[y * a->stride + x]; }""",
    "resize": """(const uint8_t *s, int sw, int sh, uint8_t *d, int w, int h) {
        for (int y = 0; y < h; y++)
            for (int x = 0; x < w; x++) d[y * w + x] = s[y * sh / h * sw + x * sw / w]; }""",
    "zoom": "(const int *s, int *d, int n, int k, int m) { EACH d[i] = s[(i + k) * 3 / m]; }",
    "six": """(const uint8_t *s, uint8_t *d, int n) {
        EACH for (int c = 0; c < 6; c++) d[6 * i + c] = s[4 * i + c % 4] + c; }""",
    "bits": """(const uint8_t *s, uint8_t *d, int n) {
        EACH { d[i] = 0; for (int k = 0; k < 8; k++) d[i] |= (s[8 * i + k] > 99) << k; } }""",
    "swap": "(uint32_t *p, int n) { EACH p[i] = p[i] >> 24 | (p[i] >> 8 & 0xff00) | p[i] << 24; }",
    "complex": """(const float *a, const float *b, float *c, int n) { EACH {
        c[2 * i] = a[2 * i] * b[2 * i] - a[2 * i + 1] * b[2 * i + 1];
        c[2 * i + 1] = a[2 * i] * b[2 * i + 1] + a[2 * i + 1] * b[2 * i]; } }""",
    "total": "(state *s) { for (int i = 0; i < 200; i++) (*s).sum += s->taps[i] * (int)s->inner.gain; }",
}


def verdicts(text, target="host", change=("", ""), trials=6):
    translation, new = translated(text, target)
    return [*verify(translation, new.replace(*change), trials, is_timed=False)]


def test_they_are_translated_and_agree():
    found = verdicts(HEAD + "".join(f"void {name}{rest}\n" for name, rest in LIFTED.items()))
    assert [v.function for v in found] == [*LIFTED]
    assert [str(v) for v in found if v.difference or v.obstacle] == []


def test_a_difference_in_a_member_is_noticed():
    text = HEAD + "void f(state *s, const uint8_t *p, int n) { EACH s->sum += p[i] ^ 77; }"
    [verdict] = verdicts(text, change=("(77)", "(78)"))
    assert verdict.difference.startswith("in s->sum,")


def test_main_is_verified_beside_a_function_that_needs_another_file():
    text = HEAD + "void start(void); void f(short *p, int n) { start(); EACH p[i] += 2; }\nshort a[999];\n"
    first, second = verdicts(text + "int main(void) { int n = 999; EACH a[i] = i; return a[7]; }", trials=1)
    assert "It needs start" in first.obstacle
    assert second.translated_trials


HELPER = "static int gain; static int amp(int v) { return v * gain; }\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (HELPER + "void f(int *p, int n, int gain) { EACH p[i] = amp(p[i]); }", "a local name hides"),
        ("static int amp(int); void f(int *p, int n) { EACH p[i] = amp(p[i]); }" + HELPER, "declared after"),
        ("void f(uint8_t *p, int n, level t) { EACH p[i] = p[i] - t > 5; }", "whether an enum is signed"),
        ("void f(float *p, int n, level t) { EACH p[i] = i - t; }", "whether an enum is signed"),
        ("void f(pair *p, int n) { EACH { pair t[2] = {p[i], p[i]}; p[i] = t[1]; } }", "whole structs"),
        ("void f(int *p, int n) { EACH p[i] = *(volatile int *)0x4000; }", "volatile"),
        ("void f(int **p, int n, int k) { EACH p[0][i] = k ? p[k - 1][i] : 0; }", "a condition decides"),
        ("image_t g;\n#define width g.width\nvoid f(int *p, int n) { EACH p[i] = width; }", "and a macro"),
        ("void f(p, n) int *p; int n; { EACH p[i]++; }", "has no prototype"),
    ],
)
def test_what_would_change_its_meaning_is_left(text, reason):
    translation, new = translated(HEAD + text)
    assert new == HEAD + text
    [message] = translation.messages()
    assert reason in message


def test_what_follows_an_old_style_definition_is_found():
    text = "int f(a) int a; { return a; }\nvoid g(short *p, int n) { EACH p[i]++; }"
    assert hl.from_c(HEAD + text).name == "g"


def test_a_struct_behind_a_pointer_of_another_type(tmp_path):
    text = """typedef struct { int gain, n; } old; typedef struct { int n, gain; } new;
        short a[999];
        void f(void *c) { const new *s = c; for (int i = 0; i < s->n; i++) a[i] += s->gain; }
        void g(old *c) { for (int i = 0; i < 999; i++) a[i] += ((new *)c)->gain; }
        int main(void) { new s = {999, 7}; f(&s); g((old *)&s); return a[500]; }"""
    translation, new = translated(text, threads=1)
    (tmp_path / "k.c").write_text(new)
    subprocess.run(["gcc", "k.c"], cwd=tmp_path, check=True)
    assert (len(translation.calls), subprocess.run([tmp_path / "a.out"]).returncode) == (2, 14)


def test_a_constant_is_initialized_once():
    body = "int k = 5; const int a = k++, b = (n > 9 ? p : q)[0]; EACH p[i] = a * STEP + b;"
    kernel = hl.from_c(f"{HEAD}void f(short *p, short *q, int n) {{ {body} }}", defines={"STEP": 2})
    kernel(p := np.ones(99, np.int16), p.copy(), 99)
    assert (p == 11).all()


def test_from_c_says_that_a_name_is_no_source():
    with pytest.raises(hl.HalideError, match="got the name kernel"):
        hl.from_c("kernel.c")
