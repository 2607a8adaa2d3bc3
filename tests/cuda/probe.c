#include <dlfcn.h>

#include "tests/scenarios/gpu.h"

/* Asks the driver and not the library, whose failure must not pass for a missing GPU. */
SCENARIO(driver_finds_a_gpu, .pes = {1}, .traits = DRIVEN | OWN_INIT)
{
    if (!dlopen(DRIVER, RTLD_NOW))
        skip("no GPU: there is no " DRIVER);
    if (((__typeof__(&cuInit))driver_call("cuInit"))(0))
        skip("no GPU: the driver cannot start on any device");
}
