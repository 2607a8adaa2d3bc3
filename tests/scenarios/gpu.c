#include "tests/scenarios/gpu.h"

#include <dlfcn.h>

void *driver_call(const char *name)
{
    static void *_Atomic library;

    if (!library)
        library = dlopen(DRIVER, RTLD_NOW);
    CHECK(library, "%s", dlerror());

    void *call = dlsym(library, name);
    CHECK(call, "%s", name);
    return call;
}

void check_call(int code, const char *name)
{
    CHECK(code == 0, "%s returned CUDA error %d", name, code);
}

void *device_context(int ordinal)
{
    void *context;
    int device;

    CU(cuInit, 0);
    CU(cuDeviceGet, &device, ordinal);
    CU(cuDevicePrimaryCtxRetain, &context, device);
    return context;
}

void gpu_enter(void)
{
    static void *_Atomic context;

    if (!context)
        context = device_context(0);
    CU(cuCtxPushCurrent_v2, context);
}

void gpu_leave(void)
{
    void *context;

    CU(cuCtxPopCurrent_v2, &context);
}

void *device_region(size_t size)
{
    void *address = NULL;

    OK(rofi_alloc(size, DEVICE, &address));
    return address;
}

void *device_buffer(size_t size)
{
    void *address;

    gpu_enter();
    CU(cuMemAlloc_v2, &address, size);
    gpu_leave();
    return address;
}

void device_buffer_free(void *address)
{
    gpu_enter();
    CU(cuMemFree_v2, address);
    gpu_leave();
}

void any_copy(void *to, const void *from, size_t size)
{
    void *stream;

    gpu_enter();
    CU(cuStreamCreate, &stream, NON_BLOCKING);
    if (size)
        CU(cuMemcpyAsync, to, from, size, stream);
    CU(cuStreamSynchronize, stream);
    CU(cuStreamDestroy_v2, stream);
    gpu_leave();
}

void any_fill(void *data, size_t size, uint64_t seed)
{
    void *copy = buffer(size);

    fill(copy, size, seed);
    any_copy(data, copy, size);
    free(copy);
}

static void *copy_of(const void *data, size_t size)
{
    void *copy = buffer(size);

    any_copy(copy, data, size);
    return copy;
}

bool any_filled(const void *data, size_t size, uint64_t seed)
{
    void *copy = copy_of(data, size);
    bool result = filled(copy, size, seed);

    free(copy);
    return result;
}

bool any_zero(const void *data, size_t size)
{
    void *copy = copy_of(data, size);
    bool result = all_bytes(copy, size, 0);

    free(copy);
    return result;
}

void await_count(const uint64_t *word, uint64_t at_least)
{
    OK(rofi_wait_until(word, ROFI_DATATYPE_UINT64, ROFI_CMP_GE, &at_least, -1));
}
