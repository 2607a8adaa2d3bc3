/*
 * Two threads each make a change and ring; two wait on the same bell, each for other changes.
 * Nobody may sleep for ever.
 *
 * BUG_NO_RING_FENCE  the ringer looks for listeners while its change is still buffered
 * BUG_NO_SECOND_LOOK a listener sleeps without checking once more
 */
#define THREADS 4
#define WORDS 3
#define BELL 2
#define CHANGES (1 + LARGE)
#include "memory.inc"

proctype ringer(byte me)
{
    byte state, i, change;

    for (change : 1 .. CHANGES) {
        store(me, change);
        bell_ring(BELL)
    }
}

proctype listener(byte me)
{
    byte state;

    await(BELL, me - 2, CHANGES);
    await(BELL, 3 - me, CHANGES)
}

init
{
    atomic {
        run ringer(0); run buffer(0); run listener(2);
        run ringer(1); run buffer(1); run listener(3)
    }
}
