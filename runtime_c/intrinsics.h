/* The JIT precompiles this, since reading it takes a C compiler longer than most pipelines do. */
#ifdef __ARM_NEON
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
