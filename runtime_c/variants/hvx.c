/* The emitter defines TP_HVX_BYTES, and the intrinsics' headers the types. */
#include <stdint.h>

typedef long tp_aligned_vector __attribute__((vector_size(TP_HVX_BYTES), aligned(TP_HVX_BYTES), may_alias));

typedef long tp_any_vector __attribute__((vector_size(TP_HVX_BYTES), aligned(1), may_alias));

typedef uint8_t tp_uint8s __attribute__((vector_size(TP_HVX_BYTES)));

typedef uint16_t tp_uint16s __attribute__((vector_size(TP_HVX_BYTES)));

typedef uint32_t tp_uint32s __attribute__((vector_size(TP_HVX_BYTES)));

/* clang joins neighbouring accesses into aligned ones that reach past the buffer, but not across an annotation.
   That costs no code, where volatile would keep the loop from being pipelined. */
#define TP_ALONE (void)__builtin_annotation(0, "alone")

static inline HVX_Vector tp_load(const void *at) { return TP_ALONE, *(const tp_any_vector *)at; }

static inline HVX_Vector tp_load_aligned(const void *at) { return *(const tp_aligned_vector *)at; }

static inline void tp_store(void *at, HVX_Vector value) { TP_ALONE, *(tp_any_vector *)at = value; }

static inline void tp_store_aligned(void *at, HVX_Vector value) { *(tp_aligned_vector *)at = value; }

static inline int32_t tp_first_word(HVX_Vector value) { return (int32_t)((tp_uint32s)value)[0]; }

/* Reads only the aligned blocks that hold the first `bytes`. The rest of the result is undefined. */
static inline HVX_Vector tp_load_part(const void *at, int32_t bytes) {
    const uintptr_t first = (uintptr_t)at, last = first + (bytes < TP_HVX_BYTES ? bytes : TP_HVX_BYTES) - 1;
    const HVX_Vector low = tp_load_aligned((const void *)((bytes > 0 ? first : last) & -TP_HVX_BYTES));
    return Q6_V_valign_VVR(tp_load_aligned((const void *)(last & -TP_HVX_BYTES)), low, (int32_t)first);
}

/* Writes only the first `bytes`, if there are any. */
static inline void tp_store_part(void *at, HVX_Vector value, int32_t bytes) {
    if (bytes <= 0) return;
    const int32_t start = (uintptr_t)at % TP_HVX_BYTES;
    const int32_t end = start + (bytes < TP_HVX_BYTES ? bytes : TP_HVX_BYTES);
    HVX_Vector *block = (HVX_Vector *)((uintptr_t)at - start);
    const HVX_VectorPred before_start = Q6_Q_vsetq_R(start), before_end = Q6_Q_vsetq2_R(end);
    value = Q6_V_vlalign_VVR(value, value, start);
    if (end <= TP_HVX_BYTES) {
        Q6_vmem_QRIV(Q6_Q_and_QQn(before_end, before_start), block, value);
    } else {
        Q6_vmem_QnRIV(before_start, block, value);
        Q6_vmem_QRIV(before_end, block + 1, value);
    }
}
