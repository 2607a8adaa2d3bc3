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

/*
 * libfabric's own leaks. Version 2 loses connections that are half open or half closed at the end.
 * Debian's 1.17 loses more, and has no symbols to name it by; runs on version 2 cover our use of
 * it.
 */
const char *__lsan_default_suppressions(void)
{
    return "leak:xnet_ep_disable\nleak:xnet_accept_sock\nleak:-linux-gnu/libfabric.so\n";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
