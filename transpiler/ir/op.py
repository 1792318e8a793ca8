"""The primitive operations. Any other name is a compound operation, which `transpiler.ops` defines."""

CONST = "const"
VAR = "var"
CAST = "cast"
REINTERPRET = "reinterpret"

# Integers wrap. DIV and MOD are Euclidean and give 0 for a divisor of 0.
ADD = "add"
SUB = "sub"
MUL = "mul"
DIV = "div"
MOD = "mod"
QUOTIENT = "quotient"  # C's division: the divisor is never 0, nor -1 under the least dividend
NEG = "neg"  # floats only
FMA = "fma"

# With a NaN operand these give their second operand. On INDEX they take any number of operands.
MIN = "min"
MAX = "max"
LINEAR = "linear"  # on INDEX: value is (constant, coefficients), one coefficient an operand

EQ = "eq"
NE = "ne"
LT = "lt"
LE = "le"
AND = "and"
OR = "or"
XOR = "xor"
NOT = "not"
SHL = "shl"  # the count has the value's type and is less than its width
SHR = "shr"
SELECT = "select"  # value is the outcome that the condition usually has, or None

ABS = "abs"  # an integer's is unsigned
SQRT = "sqrt"
FLOOR = "floor"
CEIL = "ceil"
ROUND = "round"
TRUNC = "trunc"

CALL = "call"  # value is (Func, buffer parameter or storage; tuple element), operands are coordinates
LOAD = "load"  # operands are a pointer and an offset
VECTOR_LOAD = "vector_load"  # the same, and value is a VectorAccess
ADDRESS = "address"  # a pointer plus an offset
EXTERN = "extern"  # value is the C function
TEXT = "text"  # value is a string
INTRINSIC = "intrinsic"  # value is C text with a {} for each operand

# Marks that lowering acts on and removes. Each has the value of its first operand.
LIKELY = "likely"
STRICT = "strict"
PRINT = "print"  # then a condition and the printed values; value is the text around them
REQUIRE = "require"  # the same
PROMISE = "promise"  # then the bounds that it is promised to lie in
ASSUME = "assume"  # value is a range that it is known to lie in
UNDEF = "undef"
RANDOM = "random"  # value is a number that tells one call from another
TARGET_QUERY = "target_query"  # value is a function of the target

COMPARISONS = frozenset((EQ, NE, LT, LE))
ROUNDINGS = frozenset((FLOOR, CEIL, ROUND, TRUNC))
