/*
 * Region reuse (core/allocate.c, core/release.c), between two PEs on either route. Each PE
 * allocates a region, puts to the other's copy and releases at once, again and again, while its
 * janitor reclaims. A put lands only in the region that it was meant for, a new region is zeroed,
 * and in the end all is reclaimed. Every shared word here changes under a lock or by a
 * read-modify-write, so there are no store buffers.
 *
 * BUG_NO_DRAINING    a release is announced while the PE's puts are under way
 * BUG_ONE_SHORT      a copy is reclaimed when all members but one have released
 * BUG_LATE_DISCARD   a range is free before its pages are gone and its count is reset
 * BUG_NO_LAST_ROUND  on a network, a member may put before the target has listed the region
 */
#define REGIONS (2 + LARGE)
#define PLACES REGIONS /* so the heap never runs out */
#define PEER (1 - me)
#define AT(pe, place) ((pe) * PLACES + (place))

bool networked;
bool reserved[2 * PLACES], unheld[2 * PLACES];
byte listed[2 * PLACES], content[2 * PLACES]; /* a region's number, or 0 */
byte releases[2 * PLACES];                    /* the ledger */
bool locked[2];                               /* draining.lock */
byte under_way[2 * PLACES];                   /* a put's region, by its sender */
bool notice[2 * PLACES];                      /* a release command, by its sender */
chan draining[2] = [REGIONS] of { byte };
chan bids[2] = [2] of { byte };

inline release_count(owner, where)
{
    atomic {
        releases[AT(owner, where)]++;
#ifdef BUG_ONE_SHORT
        unheld[AT(owner, where)] = true
#else
        unheld[AT(owner, where)] = releases[AT(owner, where)] == 2
#endif
    }
}

inline region_destroy()
{
    listed[AT(me, at)] = 0;
#ifdef BUG_LATE_DISCARD
    reserved[AT(me, at)] = false;
    atomic { content[AT(me, at)] = 0; releases[AT(me, at)] = 0 }
#else
    atomic { content[AT(me, at)] = 0; releases[AT(me, at)] = 0 }
    reserved[AT(me, at)] = false
#endif
}

#ifdef BUG_NO_DRAINING
#define PASSED(place) true
#else
#define PASSED(place) !under_way[AT(me, place)]
#endif
#define DRAINED(place) (draining[me]?[place] && PASSED(place))
#define IS_UNHELD(place) (place < PLACES && unheld[AT(me, place % PLACES)])
#define CAN_ANNOUNCE (DRAINED(0) || DRAINED(1) || DRAINED(2))
#define CAN_RECLAIM (IS_UNHELD(0) || IS_UNHELD(1) || IS_UNHELD(2))

inline releases_advance()
{
    atomic { !locked[me] -> locked[me] = true }
    do
    :: atomic { CAN_ANNOUNCE -> draining[me]?at }
        release_count(me, at);
        if
        :: networked -> notice[AT(me, at)] = true
        :: else -> release_count(PEER, at)
        fi
    :: else -> break
    od;
    for (at : 0 .. PLACES - 1) {
        if
        :: atomic { unheld[AT(me, at)] -> unheld[AT(me, at)] = false } region_destroy()
        :: !unheld[AT(me, at)]
        fi
    }
    atomic { at = 0; locked[me] = false }
}

/* withdraw(), then heap_reserve() from @place up. */
inline propose()
{
    atomic {
        do
        :: reserved[AT(me, place)] -> place++
        :: else -> reserved[AT(me, place)] = true; break
        od
    }
}

inline compare_bids()
{
    bids[PEER]!place;
    bids[me]?other
}

inline region_allocate()
{
    releases_advance();
    place = 0;
    do
    :: propose();
        compare_bids();
        if
        :: other == place -> break
        :: else -> reserved[AT(me, place)] = false; place = (other > place -> other : place)
        fi
    od;
    listed[AT(me, place)] = region;
#ifndef BUG_NO_LAST_ROUND
    if
    :: networked -> compare_bids()
    :: else
    fi
#endif
}

proctype program(byte me)
{
    byte region, place, other, at;

    for (region : 1 .. REGIONS) {
        region_allocate();
        assert(content[AT(me, place)] == 0 || content[AT(me, place)] == region);
        if
        :: networked -> under_way[AT(me, place)] = region
        :: else -> atomic { assert(reserved[AT(PEER, place)]); content[AT(PEER, place)] = region }
        fi;
        atomic { !locked[me] -> draining[me]!place }
        releases_advance()
    }
}

proctype janitor(byte me)
{
    byte at;

end:
    do
    :: CAN_ANNOUNCE || CAN_RECLAIM -> releases_advance()
    od
}

/* Puts and commands take different lanes, so they arrive in any order. */
proctype network(byte me; byte place)
{
end:
    do
    :: atomic {
        under_way[AT(me, place)] ->
        assert(listed[AT(PEER, place)] == under_way[AT(me, place)]);
        content[AT(PEER, place)] = under_way[AT(me, place)];
        under_way[AT(me, place)] = 0
    }
    :: atomic {
        notice[AT(me, place)] ->
        assert(listed[AT(PEER, place)]);
        notice[AT(me, place)] = false;
        release_count(PEER, place)
    }
    od
}

init
{
    byte i;

    atomic {
        if
        :: networked = true
        :: networked = false
        fi;
        run program(0); run janitor(0); run program(1); run janitor(1);
        for (i : 0 .. 2 * PLACES - 1) { run network(i / PLACES, i % PLACES) }
    }
    timeout;
    for (i : 0 .. 2 * PLACES - 1) { assert(!reserved[i] && !content[i] && !releases[i]) }
}
