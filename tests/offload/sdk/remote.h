/* Stands in for the Hexagon SDK's header. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef uint64_t remote_handle64;
enum { CDSP_DOMAIN_ID = 3, DSPRPC_CONTROL_UNSIGNED_MODULE = 2 };
#define CDSP_DOMAIN "&_dom=cdsp"
struct remote_rpc_control_unsigned_module { int domain, enable; };
int remote_session_control(uint32_t request, void *data, uint32_t size);
