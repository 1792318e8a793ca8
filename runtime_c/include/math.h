/* The headers here stand in for a C library's when clang builds for a system whose own are not installed. */
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define TP_DECLARE(name) double name(double); float name##f(float)
TP_DECLARE(sqrt);
TP_DECLARE(fabs);
TP_DECLARE(floor);
TP_DECLARE(ceil);
TP_DECLARE(trunc);
TP_DECLARE(rint);
#undef TP_DECLARE
double fma(double, double, double);
float fmaf(float, float, float);
