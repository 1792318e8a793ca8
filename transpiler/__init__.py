"""Halide's language in pure Python, compiled to readable C99. Use it as `import transpiler as hl`."""

from . import imageio
from .derivatives.derivative import Derivative, propagate_adjoints
from .errors import HalideError
from .generators.context import GeneratorContext, active_generator_context
from .generators.declarations import (
    ArgInfo,
    ArgInfoDirection,
    ArgInfoKind,
    GeneratorParam,
    InputBuffer,
    InputScalar,
    OutputBuffer,
    OutputScalar,
)
from .generators.generator import Generator
from .generators.registry import alias, create_callable_from_generator, generator, main
from .imageio import imread, imwrite
from .ir.stmt import Partition
from .lang import boundary_conditions as BoundaryConditions
from .lang.ahead_of_time import StmtOutputFormat
from .lang.autoscheduling import load_plugin
from .lang.buffer import Buffer, BufferDimension
from .lang.calls import FuncRef, FuncTupleElementRef, Tuple
from .lang.compiling import host_supports_target_device
from .lang.effects import (
    print,
    print_when,
    random_float,
    random_int,
    random_uint,
    require,
    target_arch_is,
    target_bits,
    target_has_feature,
    target_natural_vector_size,
    target_os_is,
)
from .lang.expr import Expr
from .lang.externs import ExternFuncArgument, ExternFunction, NameMangling
from .lang.fixed_point import (
    concat_bits,
    count_leading_zeros,
    count_trailing_zeros,
    div_round_to_zero,
    extract_bits,
    halving_add,
    halving_sub,
    lerp,
    mod_round_to_zero,
    mul_shift_right,
    popcount,
    rounding_halving_add,
    rounding_mul_shift_right,
    rounding_shift_left,
    rounding_shift_right,
    saturating_add,
    saturating_sub,
    widen_right_add,
    widen_right_mul,
    widen_right_sub,
    widening_add,
    widening_mul,
    widening_shift_left,
    widening_shift_right,
    widening_sub,
)
from .lang.func import EvictionKey, Func, evaluate, evaluate_may_gpu, funcs, lambda_func
from .lang.lifting import from_c
from .lang.math import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    cos,
    cosh,
    erf,
    exp,
    fast_cos,
    fast_exp,
    fast_inverse,
    fast_inverse_sqrt,
    fast_log,
    fast_pow,
    fast_sin,
    floor,
    fract,
    hypot,
    is_finite,
    is_inf,
    is_nan,
    log,
    pow,
    round,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
)
from .lang.module import LinkageType, Module, OutputFileType, compile_standalone_runtime, link_modules
from .lang.operators import (
    abs,
    absd,
    cast,
    clamp,
    f32,
    f64,
    gather,
    i8,
    i8_sat,
    i16,
    i16_sat,
    i32,
    i32_sat,
    i64,
    i64_sat,
    likely,
    likely_if_innermost,
    logical_not,
    max,
    memoize_tag,
    min,
    mux,
    reinterpret,
    saturating_cast,
    scatter,
    select,
    strict_float,
    u8,
    u8_sat,
    u16,
    u16_sat,
    u32,
    u32_sat,
    u64,
    u64_sat,
    undef,
    unsafe_promise_clamped,
)
from .lang.parameter import Parameter
from .lang.params import (
    Argument,
    ArgumentEstimates,
    ArgumentKind,
    Dimension,
    ImageParam,
    OutputImageParam,
    Param,
    user_context_value,
)
from .lang.pipeline import Pipeline
from .lang.reductions import argmax, argmin, maximum, minimum, product, sum
from .lang.results import AutoschedulerParams, AutoSchedulerResults
from .lang.running import Callable
from .lang.serialization import deserialize_parameters, deserialize_pipeline, serialize_pipeline
from .lang.showing import benchmark
from .lang.stage import LoopLevel, Stage
from .lang.types import BFloat, Bool, Float, Handle, Int, Type, TypeCode, UInt
from .lang.variables import Range, RDom, RVar, Var, VarOrRVar, vars
from .program.schedule import LoopAlignStrategy, MemoryType, PrefetchBoundStrategy, TailStrategy
from .target import (
    DeviceAPI,
    Target,
    TargetArch,
    TargetFeature,
    TargetOS,
    TargetProcessorTune,
    get_host_target,
    get_jit_target_from_environment,
    get_target_from_environment,
    target_feature_for_device_api,
)

_ = Var("_")
_0, _1, _2, _3, _4, _5, _6, _7, _8, _9 = map(Var.implicit, range(10))
