/* A plugin for QEMU that counts the instructions, or on Hexagon the packets, between guest.c's two marks. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

enum { MARK = 0x7470636e };

size_t qemu_plugin_tb_n_insns(const void *block);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void (*)(uint64_t, unsigned, int64_t, uint64_t));

int qemu_plugin_version = API_VERSION;
static uint64_t count;

static void on_run(unsigned cpu, void *size) {
    (void)cpu;
    count += (uintptr_t)size;
}

static void on_translation(uint64_t id, void *block) {
    (void)id;
    qemu_plugin_register_vcpu_tb_exec_cb(block, on_run, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void on_system_call(uint64_t id, unsigned cpu, int64_t number, uint64_t argument) {
    (void)id, (void)cpu, (void)number;
    if ((uint32_t)argument != MARK) return;
    fprintf(stderr, "counted %" PRIu64 "\n", count);
    count = 0;
}

int qemu_plugin_install(uint64_t id) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
    return 0;
}
