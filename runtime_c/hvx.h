#if __HVX_LENGTH__ != TP_HVX_BYTES
#error Build this with -mhvx, and with -mhvx-length set to the bytes above.
#elif __HVX_ARCH__ < 65 /* hexagon_types.h has these only for later versions. */
typedef long tp_vector __attribute__((vector_size(TP_HVX_BYTES), aligned(TP_HVX_BYTES)));
typedef long tp_vector_pair __attribute__((vector_size(2 * TP_HVX_BYTES), aligned(TP_HVX_BYTES)));
#define HVX_Vector tp_vector
#define HVX_VectorPred tp_vector
#define HVX_VectorPair tp_vector_pair
#endif
