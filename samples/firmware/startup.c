/* The least that boots QEMU's mps2-an386, a Cortex-M4 board. A real one's SDK has its own. */
#include <stdint.h>
#include <unistd.h>

void _start(void);

static void reset(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* turns the FPU on */
    __asm__ volatile("dsb\n isb");
    _start();
}

static void fault(void) { _exit(99); }

__attribute__((section(".vectors"), used)) static const struct {
    uintptr_t stack;
    void (*handlers[6])(void);
} vectors = {0x20080000, {reset, fault, fault, fault, fault, fault}};
