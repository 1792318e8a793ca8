"""Stands in for Qualcomm's IDL compiler. Its stub pipes each call to the skel under qemu-hexagon."""

import re
import sys
from pathlib import Path

TRANSPORT = """
long read(int file, void *bytes, size_t size), write(int file, const void *bytes, size_t size);
void _exit(int status);
static int from = 0, to = 1;
static void take(void *bytes, size_t size) {
    for (long n; size; size -= n, bytes = (char *)bytes + n) if ((n = read(from, bytes, size)) <= 0) _exit(0);
}
static void put(const void *bytes, size_t size) {
    for (long n; size; size -= n, bytes = (char *)bytes + n) if ((n = write(to, bytes, size)) <= 0) _exit(9);
}
"""
STUB = """
int pipe(int ends[2]), fork(void), dup2(int old, int new), close(int file);
int execlp(const char *, const char *, ...);
int remote_session_control(uint32_t request, void *data, uint32_t size) { return !request || !data || !size; }
int NAME_close(remote_handle64 handle) { return close(to) || close(from) || !handle; }
int NAME_open(const char *uri, remote_handle64 *handle) {
    int down[2], up[2];
    if (!uri || pipe(down) || pipe(up)) return 1;
    if (fork() == 0) {
        dup2(down[0], 0), dup2(up[1], 1), close(down[1]);
        _exit(execlp("qemu-hexagon", "qemu-hexagon", "libNAME_skel.so", (char *)0));
    }
    close(down[0]), close(up[1]), to = down[1], from = up[0], *handle = 1;
    return 0;
}
"""
# A sequence lands at the same place in a block of 128 bytes as it had on the host.
SKEL = """
void *malloc(size_t size);
static uint8_t *sequence(int *size) {
    int place;
    take(size, 4), take(&place, 4);
    uint8_t *bytes = (uint8_t *)malloc(*size + 128) + place;
    take(bytes, *size);
    return bytes;
}
int main(void) {
    remote_handle64 handle;
    for (int method, status = NAME_open("", &handle);;) {
        take(&method, 4);
        CASES
    }
}
"""


def main(path):
    text = path.read_text()
    name, body = re.search(r"interface (\w+) : remote_handle64 \{\n(.*)\n\};", text, re.DOTALL).groups()
    heads, stubs, cases = [], [], []
    for number, line in enumerate(body.splitlines()):
        method, listed = re.fullmatch(r" *long (\w+)\((.*)\);", line).groups()
        parts = [re.fullmatch(r"(in|inrout) sequence<uint8_t> (\w+)", p).groups() for p in listed.split(", ")]
        declared = "".join(f", {'const ' * (mode == 'in')}uint8_t *{x}, int {x}Len" for mode, x in parts)
        heads.append(f"int {name}_{method}(remote_handle64 handle{declared})")
        back = [x for mode, x in parts if mode == "inrout"]
        sends = "".join(
            f"word = (uintptr_t){x} % 128, put(&{x}Len, 4), put(&word, 4), put({x}, {x}Len);"
            for _, x in parts
        )
        takes = "".join(f"take({x}, {x}Len);" for x in back)
        stubs.append(
            f"{heads[-1]} {{ int word = {number}; (void)handle; put(&word, 4); {sends}\n"
            f"take(&word, 4); if (word == 0) {{ {takes} }} return word; }}"
        )
        taken = "".join(f"int {x}Len; uint8_t *{x} = sequence(&{x}Len);" for _, x in parts)
        call = f"status = {name}_{method}(handle{''.join(f', {x}, {x}Len' for _, x in parts)});"
        puts = "".join(f"put({x}, {x}Len);" for x in back)
        cases.append(
            f"if (method == {number}) {{ {taken} {call} put(&status, 4); if (!status) {{ {puts} }} }}"
        )
    heads += f"int {name}_open(const char *, remote_handle64 *)", f"int {name}_close(remote_handle64)"
    start = f'#include "{name}.h"\n{TRANSPORT}'
    Path(f"{name}.h").write_text(
        f'#include "remote.h"\n#define {name}_URI "{name}"\n' + ";\n".join([*heads, ""])
    )
    Path(f"{name}_stub.c").write_text(start + STUB.replace("NAME", name) + "\n".join([*stubs, ""]))
    Path(f"{name}_skel.c").write_text(start + SKEL.replace("NAME", name).replace("CASES", "\n".join(cases)))


if __name__ == "__main__":
    main(Path(sys.argv[-1]))
