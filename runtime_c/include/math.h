/* The headers here stand in for a C library's when clang builds for a system whose own are not installed. */
#define INFINITY __builtin_inff()
#define M_PI 3.14159265358979323846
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
#undef TP_DECLARE
#define TP_DECLARE(name) double name(double, double); float name##f(float, float)
TP_DECLARE(fmin);
TP_DECLARE(fmax);
TP_DECLARE(pow);
TP_DECLARE(atan2);
#undef TP_DECLARE
double fma(double, double, double);
float fmaf(float, float, float);
