/* Slurm's libpmi2, for srun --mpi=pmi2. */
#include "pmi/protocol.h"

#include <dlfcn.h>
#include <slurm/pmi2.h>

#define LOAD(name) (pmi2.name = (__typeof__(pmi2.name))dlsym(library, "PMI2_" #name))

static struct {
    __typeof__(PMI2_Init) *Init;
    __typeof__(PMI2_KVS_Put) *KVS_Put;
    __typeof__(PMI2_KVS_Fence) *KVS_Fence;
    __typeof__(PMI2_KVS_Get) *KVS_Get;
    __typeof__(PMI2_Finalize) *Finalize;
} pmi2;

bool pmi2_load(void)
{
    void *library = dlopen("libpmi2.so.0", RTLD_NOW);

    return library && LOAD(Init) && LOAD(KVS_Put) && LOAD(KVS_Fence) && LOAD(KVS_Get) &&
           LOAD(Finalize);
}

static int check(int result, const char *call)
{
    if (result == PMI2_SUCCESS)
        return 0;
    return FAIL(EIO, "%s failed with error %d; see srun's output for the cause", call, result);
}

static int pmi2_open(unsigned *pe, unsigned *npes)
{
    int spawned, size, rank, appnum, fd = pmi_socket(), err;

    if (fd < 0)
        return fd;
    if ((err = check(pmi2.Init(&spawned, &size, &rank, &appnum), "PMI2_Init")))
        return err;
    *pe = (unsigned)rank;
    *npes = (unsigned)size;
    return 0;
}

static int pmi2_publish(const char *key, const char *value)
{
    int err = check(pmi2.KVS_Put(key, value), "PMI2_KVS_Put");

    return err ? err : check(pmi2.KVS_Fence(), "PMI2_KVS_Fence");
}

static int pmi2_get(unsigned pe, char value[PMI_VALUE_SIZE])
{
    char key[PMI_KEY_SIZE];
    int length;

    pmi_key(key, pe);
    return check(pmi2.KVS_Get(NULL, (int)pe, key, value, PMI_VALUE_SIZE, &length), "PMI2_KVS_Get");
}

static void pmi2_close(void)
{
    pmi2.Finalize();
}

const struct pmi_protocol pmi2_protocol = {pmi2_open, pmi2_publish, pmi2_get, pmi2_close};
