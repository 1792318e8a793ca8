"""Users' text as C identifiers, strings and comments, and the wrapping of long lines."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..ir.node import Variable
from ..ir.types import DType, c_name
from .wrapping import WIDTH

_LONGEST_NAME = 60
_SHORT_GROUP = re.compile(r"\[[^\[\]]{,40}\]|\([^()\[\]]{,30}\)")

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
    clock time difftime mktime asctime ctime gmtime localtime strftime nanosleep
    memchr memcmp memmove memset strcat strchr strcmp strcpy strdup strlen strstr strtod strtok strtol
"""
_LIBRARY = {*_OTHER_FUNCTIONS.split(), *(name + end for name in _MATH.split() for end in ("", "f", "l"))}
# Ours, the C library's and the compiler's.
_RESERVED_FORM = re.compile(
    r"(tp|TP|halide|omp|HVX|Q6)_.*|.*_t|[A-Z][A-Z0-9]*_[A-Z0-9_]+[a-z]?|L_tmpnam|P_tmpdir|L_ctermid"
)


def is_reserved(name: str) -> bool:
    return name in _RESERVED or _RESERVED_FORM.fullmatch(name) is not None


def is_taken_at_file_scope(name: str) -> bool:
    return (
        name in _LIBRARY
        or is_reserved(name)
        or name.endswith(("_scratch_size", "_with_scratch", "_share_arguments", "_use_device_code"))
    )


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

    def nested(self, inherits: bool = True) -> Names:
        """For a function, which sees these names, or a struct, which does not."""
        inner = Names()
        inner._is_barred = is_reserved
        if inherits:
            inner._taken, inner.of = set(self._taken), dict(self.of)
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


def declaration(dtype: DType, name: str, constant: bool = False) -> str:
    spelled = c_name(dtype)
    return spelled + name if spelled.endswith("*") else f"{'const ' * constant}{spelled} {name}"


def string_literal(text: str) -> str:
    escapes = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?"}
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(escapes.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in data) + '"'


def comment(text: str) -> str:
    plain = " ".join(text.split()).encode("ascii", "backslashreplace").decode()
    return "/* " + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|[\x00-\x1f\x7f]", " ", plain) + " */"


def comment_lines(paragraphs: Sequence[str], indent: str) -> list[str]:
    """A comment in which each paragraph starts a line."""
    width = max(WIDTH - len(indent) - 6, 50)
    # A subscript or a short call is not broken, but a chain of calls may be.
    glued = (
        _SHORT_GROUP.sub(lambda m: m[0].replace(" ", "\0"), comment(text)[3:-3]).replace(").", ")\1 .")
        for text in paragraphs
    )
    lines = [
        line.replace("\0", " ").replace("\1 ", "").replace("\1", "")
        for text in glued
        for line in textwrap.wrap(
            text, width, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False
        )
    ] or [""]
    lines[-1] += " */"
    return [f"{indent}{' *' if i else '/*'} {line}" for i, line in enumerate(lines)]
