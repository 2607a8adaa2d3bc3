/*
 * Collectives on any member set, in logarithmic rounds over pipes.
 *
 * Every piece is labelled with the call's number and arguments. A member that finds a mismatch, or
 * whose own arguments are bad, still goes through the rounds and passes the failure on, so that
 * nobody hangs or accepts wrong data.
 */
#pragma once

#include "core/element.h"
#include "core/team.h"

/* One call. The caller holds its sequence's turn. */
struct collective {
    const char *name; /* of the public call */
    struct team *team;
    enum sequence sequence;
    int err; /* set beforehand by a member whose arguments are bad */
    uint64_t label;
};

static inline struct collective collective_enter(const char *name, struct team *team,
                                                 enum sequence sequence)
{
    lock_take(&team->sequence[sequence].turn);
    return (struct collective){.name = name, .team = team, .sequence = sequence};
}

static inline int collective_leave(struct collective *call)
{
    lock_drop(&call->team->sequence[call->sequence].turn);
    return call->err;
}

/* Each leaves its result in call->err. */
void collective_broadcast(struct collective *call, void *buffer, size_t size, unsigned root_index);
void collective_allgather(struct collective *call, void *all, const void *mine, size_t size);
void collective_allreduce(struct collective *call, void *result, const void *mine, size_t count,
                          rofi_datatype_t type, rofi_atomic_op_t op);

/* Returns once every member has come. */
static inline void collective_meet(struct collective *call)
{
    collective_allgather(call, "", "", 0);
}
