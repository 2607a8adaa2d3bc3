/* Member sets. Each is made on first use, and freed when it is idle. */
#pragma once

#include "base/table.h"
#include "memory/heap.h"

/* Calls in one sequence are matched in order; the sequences are independent. */
enum sequence { BARRIERS, ALLOCATIONS, DATA_COLLECTIVES, SEQUENCE_COUNT };

/* One for each bit of a PE's place on its host, and of its host's number. */
#define MAX_PARTNERS 64

struct member {
    unsigned pe;
    unsigned position; /* among the members, ordered by host */
};

/* Members at consecutive positions. */
struct span {
    unsigned first, count;
};

/* See core/link.h. It belongs to the thread that has its sequence's turn. */
struct link {
    struct channel *out, *in; /* null until used */
    /* The calls that this PE has closed, less those that the partner is known to have. */
    int64_t lead;
    uint64_t tag; /* of the outgoing channel; its lowest bit is the channel's parity */
    unsigned pe;
};

struct sequence_state {
    struct lock turn;               /* held for a whole call, so that threads take turns */
    uint64_t calls, calls_at_sweep; /* since it was last closed */
};

struct partner {
    unsigned pe;
    struct span behind; /* the members that it speaks for, itself included */
    struct link link[SEQUENCE_COUNT];
};

/* Some of a team's members. */
struct group {
    const unsigned *index; /* into the team's members, ascending */
    unsigned size;
    unsigned own; /* the place of this PE */
};

/*
 * A member exchanges messages only with its partners, in every collective. Those of one host form
 * a binomial tree under the first, their leader. The leaders form a hypercube, in which a corner
 * stands for two hosts where their number is no power of two. In a team with one host, every
 * member counts as a leader.
 *
 * partner[] lists this PE's followers, smallest subtree first. Then comes the member that it
 * follows, or at a corner a partner for each dimension, lowest first.
 *
 * The same edges hold one tree of all members, whose root is at position 0: see team_parent().
 */
struct team {
    struct table_entry entry; /* its key depends on the members alone, so all compute the same */
    unsigned size, own_index;
    bool heaps_known;   /* an allocation has told this PE where the members' heaps begin */
    bool networked;     /* the members are not all reached through shared memory */
    bool in_order;      /* each member's position is its index */
    bool at_corner;     /* this PE follows nobody */
    struct group local; /* the members on this host, whatever carries their traffic */
    struct span own;    /* this PE, and all who follow it directly or not */
    /* How many of partner[]: follow it on its host, follow it, are its children, there are. */
    unsigned local_followers, followers, children, partners;
    struct partner *partner;
    _Atomic size_t holds; /* by calls and regions */
    struct sequence_state sequence[SEQUENCE_COUNT];
    struct member member[]; /* by ascending PE */
};

INTERNAL struct team *world;

/* @host_of gives each PE's host, as any number below job.npes. It is kept, and freed at the end. */
void teams_start(unsigned *host_of);
void teams_stop(void);

/* Holds the team. On failure it leaves *@team as it was. */
int team_look_up(struct team **team, const uint64_t *pes, uint64_t npes);

/* For one who holds it already. The world is kept anyway, so its threads share no count. */
static inline void team_hold(struct team *team)
{
    if (team != world)
        team->holds++;
}

static inline void team_drop(struct team *const *team)
{
    if (*team != world)
        (*team)->holds--;
}

/* Declares a variable whose team is dropped at the end of the block. */
#define HELD_TEAM __attribute__((cleanup(team_drop))) struct team

/*
 * Shows @settle each team but the world. Frees those that nobody holds, if it returns true.
 * Returns how many are held.
 */
unsigned teams_sweep(bool (*settle)(struct team *team));

/* The index of @pe among the members, or -1. Inline, since a put may need it. */
ALWAYS_INLINE int team_index(const struct team *team, unsigned pe)
{
    unsigned low = 0, high = team->size;

    if (pe < high && team->member[pe].pe == pe)
        return (int)pe;
    while (low < high) {
        unsigned middle = (low + high) / 2;

        if (team->member[middle].pe == pe)
            return (int)middle;
        if (team->member[middle].pe < pe)
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

static inline unsigned group_pe(const struct team *team, const struct group *group, unsigned place)
{
    return team->member[group->index[place]].pe;
}

/* This PE's parent in the tree, or -1 at the root. Its children are partner[0 .. children - 1]. */
static inline int team_parent(const struct team *team)
{
    return team->children < team->partners ? (int)team->partner[team->children].pe : -1;
}
