/* Each PE puts a number into the memory of the next, and checks the one that it is given. */
#include <rofi.h>
#include <stdio.h>

int main(void)
{
    long *inbox;

    if (rofi_init(NULL, NULL) || rofi_alloc(sizeof(*inbox), 0, (void **)&inbox))
        return 1;

    unsigned me = rofi_get_id(), npes = rofi_get_size(), previous = (me + npes - 1) % npes;
    long gift = 100L + me;

    rofi_put(inbox, &gift, sizeof(gift), (me + 1) % npes, 0);
    rofi_barrier();
    printf("PE %u of %u got %ld from PE %u over %s\n", me, npes, *inbox, previous,
           rofi_get_provider(previous));

    int wrong = *inbox != 100L + previous;
    rofi_release(inbox);
    rofi_finit();
    return wrong;
}
