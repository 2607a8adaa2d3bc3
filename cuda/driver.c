/*
 * Finding the driver. A program may load it at any time and pass device memory straight away, and
 * asking the driver about every buffer would slow down all other programs. So the gate points at
 * the end of the dynamic loader's list of libraries, and opens by itself when that list grows.
 */
#include "cuda/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>

#define LIBRARY "libcuda.so.1"

struct survey {
    bool has_driver;
    char last[PATH_MAX];
};

struct driver driver;
static void *const open_gate = &driver; /* before the first survey, and once the driver is there */
void *const volatile *_Atomic device_gate = &open_gate;
static struct lock lock; /* any thread may be the first to notice a new library */
static _Atomic bool loaded;

static int load_locked(void)
{
    if (loaded)
        return 0;

    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FAIL(ENOTSUP, "there is no GPU driver (%s); use host memory", dlerror());
#define FIND_CALL(name, ...)                                                                       \
    if (!(driver.name = dlsym(library, #name)))                                                    \
        return FAIL(ENOTSUP, "the GPU driver lacks %s; install one for CUDA 11.1 or later", #name);
    EACH_DRIVER_CALL(FIND_CALL)
    loaded = true;
    device_gate = &open_gate;
    return 0;
}

int driver_load(void)
{
    lock_take(&lock);
    int err = load_locked();
    lock_drop(&lock);
    return err;
}

static int note_library(struct dl_phdr_info *library, size_t size, void *argument)
{
    struct survey *survey = argument;

    (void)size;
    survey->has_driver |= strstr(library->dlpi_name, "libcuda.so") != NULL;
    strncpy(survey->last, library->dlpi_name, sizeof(survey->last) - 1);
    return 0;
}

static void move_gate(void)
{
    struct survey survey = {0};
    struct link_map *last;

    dl_iterate_phdr(note_library, &survey);
    if (survey.has_driver && load_locked() == 0)
        return;

    /* Never closed, so that the entry stays valid for threads that are reading it. */
    void *library = dlopen(*survey.last ? survey.last : NULL, RTLD_LAZY | RTLD_NOLOAD);
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &last) == 0)
        device_gate = (void *const *)&last->l_next;
    else /* It was unloaded meanwhile. The next call tries again. */
        device_gate = &open_gate;
}

static bool driver_present(void)
{
    if (!loaded) {
        lock_take(&lock);
        if (!loaded && device_possible())
            move_gate();
        lock_drop(&lock);
    }
    return loaded;
}

const char *driver_error(int code)
{
    const char *text;

    return driver.cuGetErrorString(code, &text) ? "an unknown CUDA error" : text;
}

bool device_holds(const void *address)
{
    static const int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                     CU_POINTER_ATTRIBUTE_IS_MANAGED};
    unsigned type = 0, managed = 0;

    if (!driver_present() || (uintptr_t)address - region_index.base < region_index.size ||
        driver.cuPointerGetAttributes(2, attributes, (void *[]){&type, &managed}, address))
        return false;
    return type == CU_MEMORYTYPE_DEVICE && !managed;
}

int driver_context(void **context)
{
    int device, code = driver.cuInit(0);

    if (!code && !(code = driver.cuCtxGetCurrent(context)) && !*context &&
        !(code = driver.cuDeviceGet(&device, 0))) /* the CUDA runtime's default too */
        code = driver.cuDevicePrimaryCtxRetain(context, device);
    return code;
}
