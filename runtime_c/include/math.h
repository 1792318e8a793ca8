/* The headers here stand in for a C library's when clang builds for a system whose own are not installed. */
#define INFINITY __builtin_inff()
#define HUGE_VAL __builtin_huge_val()
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define isfinite(x) __builtin_isfinite(x)
#define isinf(x) __builtin_isinf(x)
#define isnan(x) __builtin_isnan(x)
#define signbit(x) __builtin_signbit(x)
#define NAN __builtin_nanf("")
#define TP_DECLARE(name) double name(double); float name##f(float)
TP_DECLARE(sqrt);
TP_DECLARE(fabs);
TP_DECLARE(floor);
TP_DECLARE(ceil);
TP_DECLARE(trunc);
TP_DECLARE(rint);
TP_DECLARE(round);
TP_DECLARE(exp);
TP_DECLARE(log);
TP_DECLARE(sin);
TP_DECLARE(cos);
TP_DECLARE(tan);
TP_DECLARE(tanh);
TP_DECLARE(nearbyint);
TP_DECLARE(exp2);
TP_DECLARE(expm1);
TP_DECLARE(log2);
TP_DECLARE(log10);
TP_DECLARE(log1p);
TP_DECLARE(cbrt);
TP_DECLARE(asin);
TP_DECLARE(acos);
TP_DECLARE(atan);
TP_DECLARE(sinh);
TP_DECLARE(cosh);
TP_DECLARE(erf);
#undef TP_DECLARE
#define TP_DECLARE(name) double name(double, double); float name##f(float, float)
TP_DECLARE(fmin);
TP_DECLARE(fmax);
TP_DECLARE(pow);
TP_DECLARE(atan2);
TP_DECLARE(hypot);
TP_DECLARE(fmod);
TP_DECLARE(copysign);
#undef TP_DECLARE
#define TP_DECLARE(type, name) type name(double); type name##f(float)
TP_DECLARE(long, lrint);
TP_DECLARE(long, lround);
TP_DECLARE(long long, llrint);
TP_DECLARE(long long, llround);
#undef TP_DECLARE
double fma(double, double, double);
float fmaf(float, float, float);
