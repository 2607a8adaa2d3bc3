#include "core/collective.h"

#include "core/cursor.h"

#define NOBODY UINT32_MAX /* in place of a partner */
/* Up to here, twice the rounds cost more than the bytes that halving saves, even on 1,024 hosts. */
#define SHORT_VECTOR (32 * KIB)
_Static_assert(SHORT_VECTOR <= STRIDE, "it must have left before the result overwrites it");

enum kind { BROADCAST = 1, ALLGATHER, ALLREDUCE };

static void begin(struct collective *call, enum kind kind, size_t size, uint64_t arguments)
{
    uint64_t digest = scramble(scramble(size) + (arguments << 2 | kind)) & DIGEST_MASK;

    call->label = next_call_number(call->team, call->sequence) << NUMBER_SHIFT | digest | 1;
}

static NOINLINE void send_to(struct collective *call, unsigned partner, const void *buffer,
                             size_t at, size_t size)
{
    exchange(call, cursor_with(call, partner, buffer, at, size), (struct cursor){0}, NULL);
}

static NOINLINE void receive_from(struct collective *call, unsigned partner, void *buffer,
                                  size_t at, size_t size, const struct reduction *reduction)
{
    exchange(call, (struct cursor){0}, cursor_with(call, partner, buffer, at, size), reduction);
}

/*
 * Receives @buffer from the partner @source, and passes each segment on as soon as it has arrived.
 * It goes first to the later partners before @end, who have the most to do, then to the followers.
 */
static void spread(struct collective *call, unsigned source, unsigned end, void *buffer,
                   size_t size)
{
    unsigned followers = call->team->followers, count = 0;
    struct cursor in = {.done = size}, out[MAX_PARTNERS];

    if (source != NOBODY)
        in = cursor_with(call, source, buffer, 0, size);
    for (unsigned i = source == NOBODY ? followers : MAX(followers, source + 1); i < end; i++)
        out[count++] = cursor_with(call, i, buffer, 0, size);
    for (unsigned i = followers; i--;) {
        if (i != source)
            out[count++] = cursor_with(call, i, buffer, 0, size);
    }
    for (bool more = true; more;) {
        if (in.link)
            receive_segment(call, &in, NULL);
        more = in.link;
        for (unsigned i = 0; i < count; i++) {
            if (out[i].link && (!in.link || call->err || out[i].done < in.done))
                send_segment(call, &out[i], in.done - out[i].done);
            more |= out[i].link != NULL;
        }
    }
}

/* Takes a result from the corners to all who follow them. */
ALWAYS_INLINE void pass_down(struct collective *call, void *buffer, size_t size)
{
    const struct team *team = call->team;

    if (team->followers || !team->at_corner)
        spread(call, team->at_corner ? NOBODY : team->followers, team->followers, buffer, size);
}

/* Each member gets it from the first partner that speaks for the root. */
void collective_broadcast(struct collective *call, void *buffer, size_t size, unsigned root_index)
{
    const struct team *team = call->team;
    unsigned root = team->member[root_index].position, source = NOBODY;

    begin(call, BROADCAST, size, root_index);
    if (root_index != team->own_index) {
        for (source = 0;
             root - team->partner[source].behind.first >= team->partner[source].behind.count;)
            source++;
    }
    spread(call, source, team->partners, buffer, size);
}

/*
 * Collects blocks of @size by position: from the followers, starting at partner @first, and then
 * at a corner from the other corners, doubling their number in each round. The first round
 * sends this member's block from @unplaced, unless that is null, and puts it in place meanwhile.
 */
ALWAYS_INLINE void gather(struct collective *call, unsigned first, char *blocks, size_t size,
                          const char *unplaced)
{
    const struct team *team = call->team;
    struct span held = team->own;

    for (unsigned i = first; i < team->followers; i++) {
        struct span theirs = team->partner[i].behind;

        receive_from(call, i, blocks, theirs.first * size, theirs.count * size, NULL);
    }
    if (!team->at_corner)
        return send_to(call, team->followers, blocks, held.first * size, held.count * size);
    for (unsigned i = team->followers; i < team->partners; i++) {
        struct span theirs = team->partner[i].behind;
        struct cursor out = cursor_with(call, i, blocks, held.first * size, held.count * size);

        if (unplaced && !i) {
            out = cursor_with(call, i, unplaced, 0, size);
            out.copy = blocks + held.first * size;
        }
        exchange(call, out, cursor_with(call, i, blocks, theirs.first * size, theirs.count * size),
                 NULL);
        held = (struct span){MIN(held.first, theirs.first), held.count + theirs.count};
    }
}

void collective_allgather(struct collective *call, void *all, const void *mine, size_t size)
{
    const struct team *team = call->team;

    size = call->err ? 0 : size;

    /* Only the corners put the blocks in order. The others' are overwritten with the result. */
    bool reorders = unlikely(!team->in_order) && team->at_corner && size;
    char *blocks = reorders ? must_allocate(team->size * size) : all;
    bool places_later = size > STRIDE && team->at_corner && !team->followers && team->partners &&
                        !overlap(mine, size, blocks, team->size * size);

    begin(call, ALLGATHER, size, 0);
    if (size && !places_later && mine != blocks + team->own.first * size)
        memmove(blocks + team->own.first * size, mine, size);
    gather(call, 0, blocks, size, places_later ? mine : NULL);
    if (reorders) {
        for (size_t i = 0; i < team->size; i++)
            memcpy((char *)all + i * size, blocks + team->member[i].position * size, size);
        free(blocks);
    }
    pass_down(call, all, team->size * size);
}

void collective_barrier_of_leaders(struct collective *call)
{
    const struct team *team = call->team;

    begin(call, ALLGATHER, 0, 0);
    gather(call, team->local_followers, "", 0, NULL);
    if (!team->at_corner)
        receive_from(call, team->followers, "", 0, 0, NULL);
    for (unsigned i = team->local_followers; i < team->followers; i++)
        send_to(call, i, "", 0, 0);
}

/*
 * Partners swap whole short vectors. Long ones they halve in each round, so that each element is
 * reduced once, and then gather in reverse. The partners are the same either way, so a mismatch
 * has reached every corner before the two ways part.
 */
static void reduce_among_corners(struct collective *call, char *result, size_t size,
                                 struct reduction *reduction)
{
    const struct team *team = call->team;
    unsigned i = team->followers;
    struct range {
        size_t at, size;
    } kept[MAX_PARTNERS], given[MAX_PARTNERS], part = {0, size};

    for (; i < team->partners; i++) {
        bool lower = team->own.first < team->partner[i].behind.first;
        struct range other = part;

        if (size > SHORT_VECTOR) {
            size_t half = part.size / 2 & ~(size_t)(LARGEST_ELEMENT - 1);
            struct range low = {part.at, half}, high = {part.at + half, part.size - half};

            kept[i] = part = lower ? low : high;
            given[i] = other = lower ? high : low;
        }
        reduction->own_first = lower;
        exchange(call, cursor_with(call, i, reduction->own, other.at, other.size),
                 cursor_with(call, i, result, part.at, part.size), reduction);
        reduction->own = result;
    }
    while (size > SHORT_VECTOR && !call->err && i-- > team->followers)
        exchange(call, cursor_with(call, i, result, kept[i].at, kept[i].size),
                 cursor_with(call, i, result, given[i].at, given[i].size), NULL);
}

void collective_allreduce(struct collective *call, void *result, const void *mine, size_t count,
                          rofi_datatype_t type, rofi_atomic_op_t op)
{
    const struct team *team = call->team;
    size_t size = call->err ? 0 : count * datatypes[type].size;
    struct reduction reduction = {type, op, mine, true};

    begin(call, ALLREDUCE, size, (uint64_t)type << 8 | op);
    if (team->size == 1 && result != mine)
        copy_bytes(result, mine, size);
    for (unsigned i = 0; i < team->followers; i++) {
        receive_from(call, i, result, 0, size, &reduction);
        reduction.own = result;
    }
    if (team->at_corner)
        reduce_among_corners(call, result, size, &reduction);
    else
        send_to(call, team->followers, reduction.own, 0, size);
    pass_down(call, result, size);
}
