import random
import re

import pytest

import transpiler as hl

from .fuzz import translated
from .nests import PRELUDE, nest

HEAD = "#include <stdio.h>\nint outside(int);\nvolatile int port;\n"
HEAD += "void f(int *a, const int *b, float *s, int n) {\n"
LOOP = "for (int i = 1; i < n; i++) "
REFUSED = [
    (LOOP + "a[i] = a[i - 1] + b[i];", "carried dependence"),
    (LOOP + "a[i] = a[i + 1] * 2;", "carried dependence"),
    ("int t = 0; " + LOOP + "{ t = t * 3 + b[i]; a[i] = t; }", "t carries a value"),
    ("int k = 0; " + LOOP + "if (b[i] > 0) a[k++] = b[i];", "k carries a value"),
    (LOOP + "{ if (b[i] < 0) break; a[i] = b[i]; }", "leaves the loop early, by break"),
    (LOOP + "{ if (b[i] < 0) return; a[i] = b[i]; }", "leaves the loop early, by return"),
    (LOOP + "{ if (b[i] < 0) goto end; a[i] = b[i]; } end:;", "goto"),
    ("for (int i = 0; b[i]; i++) a[i] = b[i];", "when it ends depends on the data"),
    (LOOP + "a[i] = port;", "volatile"),
    (LOOP + "((volatile int *)a)[i] = b[i];", "volatile"),
    (LOOP + "a[i] = outside(b[i]);", "calls outside, which is not defined"),
    (LOOP + 'printf("%d", b[i]);', "calls printf"),
    ("int (*g)(int) = outside; " + LOOP + "a[i] = g(b[i]);", "through a pointer"),
    (LOOP + "a[b[i]] = i;", "the data decides where it writes a"),
    (LOOP + "a[i] = b[b[i]];", "comes from the data"),
    (LOOP + "a[i * i] = b[i];", "is not a sum of counters"),
    (LOOP + "{ static int calls; a[i] = calls++; }", "static variable calls"),
    ("float t = 0; " + LOOP + "t += s[i]; s[0] = t;", "order of its float operations"),
    (LOOP + '__asm__("nop");', "asm"),
]


@pytest.mark.parametrize(("body", "reason"), REFUSED)
def test_what_is_not_safe_is_left_with_its_reason(body, reason):
    text = f"{HEAD}    {body}\n}}\n"
    translation, new = translated(text)
    assert new == text
    [message] = translation.messages()
    assert message.startswith(f"kernel.c:5:{5 + body.index('for')}: note: a loop in f is left as it is: ")
    assert reason in message


def test_a_syntax_error_reads_like_a_compilers():
    with pytest.raises(hl.HalideError, match=r"kernel\.c:2:\d+: error: expected"):
        translated("void f(int *a) {\n    a[0] = (1;\n}\n")


def test_utf16_is_refused():
    with pytest.raises(hl.HalideError, match="save it as UTF-8"):
        translated("int x;".encode("utf-16"))


def test_deep_nesting_is_left_alone():
    text = f"void f(int *a, int n) {{ {LOOP} a[i] = {'(1 + ' * 3000}i{')' * 3000}; }}"
    translation, new = translated(text)
    assert new != text or "nested too deeply" in translation.messages()[0]


def mangled(seed):
    chance = random.Random(seed)
    head, words = PRELUDE, re.findall(r"\w+|\s+|.", nest(seed).text)
    solid = [i for i, word in enumerate(words) if not word.isspace()]
    at, other = chance.sample(solid, 2)
    alike = [word for word in words if word[0].isalnum() == words[at][0].isalnum() and not word.isspace()]
    odd = ["", "*", "&", "0", "/*", '"', "\\", "\n#", "é", "0x7fffffffffffffff", "1e999", "sizeof ", "void"]
    words[at] = chance.choice([chance.choice(alike), chance.choice(alike), words[other], chance.choice(odd)])
    return head + "".join(words)


@pytest.mark.parametrize("seed", range(40))
def test_mangled_source_gets_a_diagnostic(seed):
    try:
        translation, _ = translated(mangled(seed))
        said = translation.messages()
    except hl.HalideError as error:
        said = error.message.splitlines()
    assert any(re.match(r"kernel\.c:\d+:\d+: (note|error)", line) for line in said)
