"""Users' text as C identifiers, strings and comments, and the wrapping of long lines."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from ..ir.node import Variable

WIDTH = 110
_LONGEST_NAME = 60

_WORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    consteval constexpr constinit continue decltype default delete do double else enum explicit export extern
    false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator
    or or_eq private protected public register requires restrict return short signed sizeof static
    static_assert struct switch template this throw true try typedef typeid typename typeof union unsigned
    using virtual void volatile while xor xor_eq main co_await co_return co_yield const_cast dynamic_cast
    reinterpret_cast static_cast thread_local typeof_unqual
    assert errno linux unix i386 mips sun stdin stdout stderr va_list va_start va_arg va_end va_copy offsetof
    isnan isinf isfinite isnormal signbit fpclassify math_errhandling alloca complex
    malloc free memcpy floor ceil trunc rint sqrt fabs fma floorf ceilf truncf rintf sqrtf fabsf fmaf
    NULL EOF NAN INFINITY BUFSIZ FILE HUGE MAXFLOAT NFDBITS SNAN SNANF SNANL
    WNOHANG WUNTRACED WSTOPPED WEXITED WCONTINUED WNOWAIT
"""
_RESERVED = frozenset(_WORDS.split())
# What the headers that we include declare, or compilers know unasked. A local name may hide one of these.
_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh drem erf erfc exp exp2 exp10 expm1 fabs
    fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb j0 j1 jn ldexp lgamma llrint llround log
    log1p log2 log10 logb lrint lround modf nan nearbyint nextafter nexttoward pow remainder remquo rint round
    scalb scalbln scalbn significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn
    cabs carg ccos cexp cimag clog conj cpow creal csin csqrt ctan
"""
_OTHER_FUNCTIONS = """
    abort abs aligned_alloc atexit atof atoi atol atoll bcmp bcopy bsearch bzero calloc clearerr div exit
    fclose feof ferror fflush ffs fgetc fgets fileno fopen fork fprintf fputc fputs fread fscanf fseek ftell
    fwrite getc getchar getenv getline gets getw index labs ldiv llabs lldiv perror posix_memalign printf putc
    putchar puts putw qsort rand random realloc remove rename rewind rindex scanf select setenv snprintf
    sprintf srand sscanf system tmpfile tolower toupper uint ulong ungetc ushort
    memchr memcmp memmove memset strcat strchr strcmp strcpy strdup strlen strstr strtod strtok strtol
"""
_LIBRARY = {*_OTHER_FUNCTIONS.split(), *(name + end for name in _MATH.split() for end in ("", "f", "l"))}
# Ours, the C library's and the compiler's.
_RESERVED_FORM = re.compile(
    r"(tp|TP|halide|omp)_.*|.*_t|[A-Z][A-Z0-9]*_[A-Z0-9_]+[a-z]?|L_tmpnam|P_tmpdir|L_ctermid"
)


def is_reserved(name: str) -> bool:
    return name in _RESERVED or _RESERVED_FORM.fullmatch(name) is not None


def is_taken_at_file_scope(name: str) -> bool:
    return name in _LIBRARY or is_reserved(name) or name.endswith(("_scratch_size", "_with_scratch"))


def identifier(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    word = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")[:_LONGEST_NAME]
    if not word or word[0].isdigit():
        return f"v{word}"
    return next(option for option in (word, f"{word}_", f"my{word}_") if not is_reserved(option))


class Names:
    """Gives each variable a name that no other in scope has."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._scopes: list[list[str]] = [[]]
        self._next: dict[str, int] = {}
        self._is_barred = is_taken_at_file_scope
        self.of: dict[Variable, str] = {}

    def nested(self) -> Names:
        """For a function, which sees these names."""
        inner = Names()
        inner._taken, inner.of, inner._is_barred = set(self._taken), dict(self.of), is_reserved
        return inner

    def reserve(self, name: str) -> str:
        self._taken.add(name)
        self._scopes[-1].append(name)
        return name

    def fresh(self, name: str, owner: str = "") -> str:
        stem = identifier(name)
        if stem in self._taken and owner:
            stem = identifier(f"{owner}_{name}")
        candidate = stem
        while candidate in self._taken or self._is_barred(candidate):
            self._next[stem] = number = self._next.get(stem, 1) + 1
            candidate = f"{stem.rstrip('_')}_{number}"
            if is_reserved(candidate):  # As A_2 and tp_2 are, whatever the number.
                candidate = f"{stem}v{number}"
        return self.reserve(candidate)

    def declare(self, variable: Variable) -> str:
        self.of[variable] = self.fresh(variable.name, variable.owner)
        return self.of[variable]

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append([])
        counters = dict(self._next)
        yield
        self._next = counters
        self._taken.difference_update(self._scopes.pop())


def string_literal(text: str) -> str:
    escapes = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?"}
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(escapes.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in data) + '"'


def comment(text: str) -> str:
    plain = " ".join(text.split()).encode("ascii", "backslashreplace").decode()
    return "/* " + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|[\x00-\x1f\x7f]", " ", plain) + " */"


_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[(\[{]|[)\]}]|[,;] |(?<=\S) (?=(?:&&|\|\||[-+?:|]) )')


def wrapped(line: str, indent: str) -> Iterator[str]:
    """Breaks a statement where it is least nested."""
    if len(indent) + len(line) <= WIDTH:
        yield indent + line
        return
    breaks, depth = [], 0
    for token in _TOKEN.finditer(line):
        depth += {"(": 1, "{": 1, "[": 8, ")": -1, "}": -1, "]": -8}.get(token[0], 0)
        if token[0].endswith(" "):
            breaks.append((token.end(), depth))
    start, margin = 0, indent
    while len(margin) + len(line) - start > WIDTH and breaks:
        room = start + max(WIDTH - len(margin), 40)
        fitting = [b for b in breaks if b[0] <= room] or breaks[:1]
        near = [b for b in fitting if b[1] < 8] or fitting
        end, depth = min([b for b in near if b[0] - start >= 24] or near[-1:], key=lambda b: (b[1], -b[0]))
        yield margin + line[start:end].rstrip()
        start, margin = end, indent + "    " * max(min(depth, 3), 1)
        breaks = [b for b in breaks if b[0] > end]
    yield margin + line[start:]
