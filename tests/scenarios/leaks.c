/* What LeakSanitizer, in a sanitized build, is to overlook. */
#include "tests/scenarios/scenario.h"

static bool abandoned;

void exit_without_finit(void)
{
    abandoned = true;
    exit(0);
}

int __lsan_is_turned_off(void)
{
    return abandoned;
}

/* libfabric 2 loses the details of a connection that closes while its endpoint does. */
const char *__lsan_default_suppressions(void)
{
    return "leak:xnet_ep_disable\n";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
