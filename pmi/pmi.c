/* Finds the launcher, and builds the allgather on its protocol. */
#include "pmi/protocol.h"

#include <limits.h>
#include <sys/stat.h>

struct launcher {
    const char *name;
    const struct pmi_protocol *protocol;
    const char *remedy; /* set if the launcher offers nothing that we can use */
};

static const struct pmi_protocol *protocol; /* NULL with no launcher */
static unsigned my_pe, job_size = 1, round_number;

int pmi_number(const char *name)
{
    const char *text = getenv(name);
    char *end;
    long value;

    if (!text)
        return -1;
    value = strtol(text, &end, 10);
    return end == text || *end || value < 0 || value > INT_MAX ? -1 : (int)value;
}

int pmi_socket(void)
{
    int fd = pmi_number("PMI_FD");
    struct stat status;

    if (fstat(fd, &status) || !S_ISSOCK(status.st_mode))
        return FAIL(EIO,
                    "PMI_FD=%s is not a connection to the launcher; start the program directly, "
                    "or through a wrapper that keeps descriptors open",
                    getenv("PMI_FD"));
    return fd;
}

void pmi_key(char key[PMI_KEY_SIZE], unsigned pe)
{
    snprintf(key, PMI_KEY_SIZE, "rofi-%u-%u", round_number, pe);
}

/* Launchers start one another and pass their variables on, so the usual inner ones come first. */
static struct launcher find_launcher(void)
{
    bool connected = getenv("PMI_FD");

    if (connected && getenv("MPI_LOCALNRANKS"))
        return (struct launcher){"mpiexec (PMI-1)", &pmi1_protocol, NULL};
    if (getenv("PMIX_RANK")) {
        const char *name = getenv("OMPI_COMM_WORLD_SIZE") ? "mpirun (PMIx)"
                           : getenv("SLURM_STEP_ID")      ? "srun (PMIx)"
                                                          : "a PMIx launcher";
#if HAVE_PMIX
        return (struct launcher){name, &pmix_protocol, NULL};
#else
        return (struct launcher){name, NULL, "rebuild rofi with the PMIx headers installed"};
#endif
    }
    if (connected && getenv("PMI_JOBID") && getenv("SLURM_STEP_ID")) {
#if HAVE_PMI2
        if (pmi2_load())
            return (struct launcher){"srun (PMI-2)", &pmi2_protocol, NULL};
#endif
        return (struct launcher){"srun (PMI-1)", &pmi1_protocol, NULL};
    }
    if (connected)
        return (struct launcher){"rofirun or the like (PMI-1)", &pmi1_protocol, NULL};
    if (getenv("PMI_PORT"))
        return (struct launcher){"mpiexec (PMI_PORT)", NULL, "run mpiexec without -pmi-port"};
    if (pmi_number("OMPI_COMM_WORLD_SIZE") > 1)
        return (struct launcher){"mpirun (no PMIx)", NULL, "use Open MPI 2 or later, or rofirun"};
    /* Not SLURM_NTASKS, which a batch script has too. */
    if (pmi_number("SLURM_STEP_NUM_TASKS") > 1)
        return (struct launcher){"srun (no PMI)", NULL, "use srun --mpi=pmi2 or srun --mpi=pmix"};
    if (pmi_number("PMI_SIZE") > 1 || pmi_number("MV2_COMM_WORLD_SIZE") > 1 ||
        pmi_number("PALS_LOCAL_SIZE") > 1 || pmi_number("FLUX_JOB_SIZE") > 1)
        return (struct launcher){"a launcher that sets no PMI_FD", NULL,
                                 "turn on its PMI-1 or PMIx support, or use rofirun"};
    return (struct launcher){"none", NULL, NULL};
}

const char *pmi_launcher(void)
{
    return find_launcher().name;
}

int pmi_open(unsigned *pe, unsigned *npes)
{
    struct launcher launcher = find_launcher();
    int err;

    if (launcher.remedy)
        return FAIL(EIO, "the PEs cannot meet through %s; %s", launcher.name, launcher.remedy);
    my_pe = round_number = 0;
    job_size = 1;
    if (launcher.protocol && (err = launcher.protocol->open(&my_pe, &job_size)))
        return err;
    protocol = launcher.protocol;
    if (my_pe >= job_size || job_size > PMI_MAX_PES) {
        pmi_close();
        return FAIL(EIO, "the launcher calls this PE %u of %u; start 1 to %d PEs, numbered from 0",
                    my_pe, job_size, PMI_MAX_PES);
    }
    *pe = my_pe;
    *npes = job_size;
    return 0;
}

/* Hex, because launchers cut values at spaces and semicolons. */
static void encode(char *text, const unsigned char *bytes, size_t size)
{
    *text = '\0';
    for (size_t i = 0; i < size; i++)
        sprintf(text + 2 * i, "%02x", bytes[i]);
}

static bool decode(unsigned char *bytes, const char *text, size_t size)
{
    if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdef")])
        return false;
    for (size_t i = 0; i < size; i++, text += 2)
        bytes[i] = (unsigned char)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    return true;
}

int pmi_allgather(void *all, const void *mine, size_t size)
{
    char key[PMI_KEY_SIZE], value[PMI_VALUE_SIZE];
    int err;

    if (size > PMI_MAX_RECORD)
        return FAIL(EIO, "a start-up record of %zu bytes is above the limit of %d; report this",
                    size, PMI_MAX_RECORD);
    if (job_size == 1) {
        memmove(all, mine, size);
        return 0;
    }
    round_number++;
    pmi_key(key, my_pe);
    encode(value, mine, size);
    err = protocol->publish(key, value);
    for (unsigned pe = 0; !err && pe < job_size; pe++) {
        err = protocol->get(pe, value);
        if (!err && !decode((unsigned char *)all + pe * size, value, size))
            err = FAIL(EIO,
                       "PE %u sent a malformed start-up record; run one version of rofi on "
                       "every PE",
                       pe);
    }
    return err;
}

void pmi_close(void)
{
    if (protocol)
        protocol->close();
    protocol = NULL;
}
