/* The program that runs one call of a pipeline under QEMU. Its words are 32 bits, in its own byte order.
 *
 * stdin:  the number of buffers, the size of the packed dimensions and scalars, and those; then for each
 *         buffer its size, its place in a page, the offset of its host or -1 for none, and its bytes.
 * stdout: records of a kind, a size and that many bytes.
 */
#include <stddef.h>
#include <stdint.h>

enum { TEXT, FAILURE, STATUS, PACKED, BUFFER };
enum { PAGE = 65536, MOST_BUFFERS = 1024, MARK = 0x7470636e };

long read(int file, void *bytes, size_t size);
long write(int file, const void *bytes, size_t size);
int close(int file);
void _exit(int status);
void *mmap(void *address, size_t size, int protection, int flags, int file, long offset);
int mprotect(void *address, size_t size, int protection);

void tp_attach(void *process);
int tp_entry(void **hosts, char *packed);

static void take(void *bytes, size_t size) {
    for (long done; size > 0; size -= done, bytes = (char *)bytes + done) {
        if ((done = read(0, bytes, size)) <= 0) _exit(2);
    }
}

static void put(const void *bytes, size_t size) {
    for (long done; size > 0; size -= done, bytes = (const char *)bytes + done) {
        if ((done = write(1, bytes, size)) <= 0) _exit(2);
    }
}

static uint32_t word(void) {
    uint32_t value;
    take(&value, sizeof value);
    return value;
}

static void record(uint32_t kind, const void *bytes, size_t size) {
    const uint32_t head[] = {kind, (uint32_t)size};
    put(head, sizeof head);
    put(bytes, size);
}

static void record_text(uint32_t kind, const char *text) {
    size_t size = 0;
    while (((const volatile char *)text)[size]) size++;
    record(kind, text, size);
}

static void on_text(const char *text) { record_text(TEXT, text); }
static void on_failure(const char *text) { record_text(FAILURE, text); }

/* Between pages that fault, so that a stray access shows. A block that ended its page of 4 KiB still does. */
static char *take_block(size_t size, size_t place) {
#ifdef __mips__
    const int anonymous = 0x802;
#else
    const int anonymous = 0x22;
#endif
    const size_t span = (place + size + PAGE - 1) / PAGE * PAGE + PAGE * !(place + size);
    char *all = mmap(NULL, span + 3 * PAGE, 0, anonymous, -1, 0);
    if ((uintptr_t)all > (uintptr_t)-4096) _exit(3);
    char *start = all + PAGE + (0 - (uintptr_t)all) % PAGE;
    if (mprotect(start, span, 3) != 0) _exit(3);
    start += place ? (span - place - size) / 4096 * 4096 + place : 0;
    take(start, size);
    return start;
}

int main(void) {
    static struct {
        intptr_t threads;
        void *spare;
        void (*write)(const char *), (*report)(const char *);
    } process = {1, NULL, on_text, on_failure};
    static void *hosts[MOST_BUFFERS];
    static char *blocks[MOST_BUFFERS];
    static uint32_t sizes[MOST_BUFFERS];
    const uint32_t count = word(), packed_size = word();
    if (count > MOST_BUFFERS) return 3;
    char *packed = take_block(packed_size, 0);
    for (uint32_t i = 0; i < count; i++) {
        sizes[i] = word();
        const uint32_t place = word(), host = word();
        blocks[i] = take_block(sizes[i], place);
        hosts[i] = host == UINT32_MAX ? NULL : blocks[i] + host;
    }
    tp_attach(&process);
    close(MARK); /* The plugin counts from here to the next. */
    const int32_t status = tp_entry(hosts, packed);
    close(MARK);
    record(STATUS, &status, sizeof status);
    record(PACKED, packed, packed_size);
    for (uint32_t i = 0; i < count; i++) record(BUFFER, blocks[i], sizes[i]);
    return 0;
}
