#include "core/janitor.h"

#include "core/release.h"

#define PERIOD (250 * MILLISECOND)

static pthread_t thread;
static futex running;

static void *sweep(void *unused)
{
    for (futex_sleep(&running, 1, PERIOD); atomic_load(&running);
         futex_sleep(&running, 1, PERIOD)) {
        releases_settle();
        chunks_trim();
    }
    return unused;
}

int janitor_start(void)
{
    atomic_store(&running, 1);
    int err = thread_start(&thread, sweep, "rofi-janitor");
    if (err)
        atomic_store(&running, 0);
    return err;
}

void janitor_stop(void)
{
    if (!atomic_exchange(&running, 0))
        return;
    futex_wake(&running, 1);
    pthread_join(thread, NULL);
}
