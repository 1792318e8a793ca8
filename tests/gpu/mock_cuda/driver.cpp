// A CUDA driver whose device is this process. It is built against NVIDIA's header, so the names, the types and
// the numbers that the runtime uses are checked against the real ones.
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace {
struct Block { char *start; size_t mapped, bytes; };
struct Function { void *call, *threads; int shared_bytes = 48 << 10; };
const size_t PAGE = 4096, MEMORY_BYTES = size_t(1) << 30;
std::map<CUdeviceptr, Block> blocks;
std::vector<std::function<void()>> side_stream;
thread_local int depth;
long counts[3]; // of uploads, downloads and launches

// Images are then for a real GPU of this major version, and launches do nothing.
bool takes_real_images() { return getenv("MOCK_CUDA_REAL_IMAGES"); }

// Device memory faults unless the device is at work.
struct AtWork {
    AtWork() { protect(PROT_READ | PROT_WRITE); }
    ~AtWork() { protect(PROT_NONE); }
    void protect(int rights) { for (auto &each : blocks) mprotect(each.second.start, each.second.mapped, rights); }
};

bool is_inside(CUdeviceptr address, size_t bytes) {
    auto after = blocks.upper_bound(address);
    return after != blocks.begin() && (--after, address + bytes <= after->first + after->second.bytes);
}
}

#define NEEDS_CONTEXT if (!depth) return CUDA_ERROR_INVALID_CONTEXT

CUresult cuInit(unsigned) { return getenv("MOCK_CUDA_NO_DEVICE") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { return *version = takes_real_images() ? 13000 : 1000, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int) { return *device = 0, CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) { return *bytes = MEMORY_BYTES, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) { return *context = (CUcontext)counts, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return depth++, CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *) { return depth--, CUDA_SUCCESS; }

// NVRTC asks for it.
CUresult cuGetExportTable(const void **, const CUuuid *) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuGetErrorName(CUresult status, const char **name) {
    return *name = status == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : nullptr, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: *value = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: *value = 64; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 99 << 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = takes_real_images() ? atoi(getenv("MOCK_CUDA_REAL_IMAGES")) : 0; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
    default: abort();
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
    NEEDS_CONTEXT;
    AtWork at_work;
    for (auto &work : side_stream) work();
    return side_stream.clear(), CUDA_SUCCESS;
}

// It ends at a page that faults, and starts out as noise.
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    NEEDS_CONTEXT;
    size_t used = bytes, mapped = (bytes + PAGE - 1) / PAGE * PAGE;
    for (auto &each : blocks) used += each.second.bytes;
    if (used > MEMORY_BYTES) return CUDA_ERROR_OUT_OF_MEMORY;
    char *start = (char *)mmap(0, mapped + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE;
    *address = (CUdeviceptr)(start + (mapped - bytes) / 256 * 256);
    blocks[*address] = {start, mapped, bytes};
    AtWork at_work;
    return memset(start, 0xA5, mapped), CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    if (!depth || !blocks.count(address)) abort();
    munmap(blocks[address].start - PAGE, blocks[address].mapped + 2 * PAGE);
    return blocks.erase(address), CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr address, const void *host, size_t bytes) {
    NEEDS_CONTEXT;
    if (!is_inside(address, bytes)) return CUDA_ERROR_INVALID_VALUE;
    AtWork at_work;
    return counts[0]++, memcpy((void *)address, host, bytes), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *host, CUdeviceptr address, size_t bytes) {
    NEEDS_CONTEXT;
    if (!is_inside(address, bytes)) return CUDA_ERROR_INVALID_VALUE;
    AtWork at_work;
    return counts[1]++, memcpy(host, (void *)address, bytes), CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    NEEDS_CONTEXT;
    const Elf64_Ehdr *head = (const Elf64_Ehdr *)image;
    if (takes_real_images() && strstr((const char *)image, ".entry")) return *module = (CUmodule)counts, CUDA_SUCCESS;
    if (memcmp(image, ELFMAG, SELFMAG) || (head->e_machine == EM_CUDA) != takes_real_images()) {
        return CUDA_ERROR_INVALID_IMAGE;
    }
    if (takes_real_images()) return *module = (CUmodule)counts, CUDA_SUCCESS;
    char path[] = "/tmp/mock-cuda-XXXXXX";
    const int file = mkstemp(path);
    if (write(file, image, head->e_shoff + head->e_shnum * head->e_shentsize) < 0) abort();
    *module = (CUmodule)dlopen(path, RTLD_NOW);
    close(file), unlink(path);
    return *module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleUnload(CUmodule module) { return takes_real_images() || dlclose(module), CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    auto find = [&](const char *prefix) { return takes_real_images() ? 0 : dlsym(module, (prefix + std::string(name)).c_str()); };
    *function = (CUfunction) new Function{find("mock_launch_"), find("mock_threads_")};
    return takes_real_images() || find("mock_launch_") ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) abort();
    const int *threads = (int *)((Function *)function)->threads;
    return *value = threads ? *threads : 1024, CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) abort();
    return ((Function *)function)->shared_bytes = value, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned bx, unsigned by, unsigned bz, unsigned tx, unsigned ty,
    unsigned tz, unsigned shared_bytes, CUstream, void **arguments, void **) {
    NEEDS_CONTEXT;
    const Function *function = (Function *)handle;
    const unsigned shape[] = {bx, by, bz, tx, ty, tz, shared_bytes};
    if (by > 65535 || bz > 65535 || tx * ty * tz > 1024 || shared_bytes > (unsigned)function->shared_bytes) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    AtWork at_work;
    counts[2]++;
    const bool is_sound = !function->call || ((bool (*)(const unsigned *, void **))function->call)(shape, arguments);
    return is_sound ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_FAILED;
}

extern "C" long mock_count(int which) { return which < 3 ? counts[which] : (long)blocks.size(); }

// Another library's copy, on a stream that ours does not wait for unasked.
extern "C" void mock_copy_later(void *to, const void *from, size_t bytes) {
    side_stream.push_back([=] { memcpy(to, from, bytes); });
}
