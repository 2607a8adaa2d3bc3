#include "core/collective.h"

#include "core/settings.h"
#include "core/wait.h"

#define STRIDE (128 * KIB) /* how much is sent before turning to what has arrived */
#define WINDOW (2 * MIB)   /* how far a sender may run ahead of its receiver */
#define NUMBER_SHIFT 40    /* a label is the call's number, then a digest of its arguments */
#define DIGEST_MASK ((UINT64_C(1) << NUMBER_SHIFT) - 1)

enum kind { BROADCAST = 1, ALLGATHER, ALLREDUCE };

/* One message of a round, sent or received. Its bytes may wrap around the end of the buffer. */
struct flow {
    struct pipe *pipe; /* null when there is none, or it is finished */
    char *buffer;
    size_t at, size, wrap;
    size_t done;
    char *duplicate; /* where what is sent is also copied, while it is in the cache */
};

/* Combines what arrives with this member's own elements, in place of copying it. */
struct reduction {
    rofi_datatype_t type;
    rofi_atomic_op_t op;
    const char *own; /* laid out like the buffer */
    bool own_first;  /* both partners put the same operand first, and get the same bits */
};

void report_long_wait(const char *name, const char *whom)
{
    log_error("%s: after %.3g s, still waiting for %s; check that every member makes this call, "
              "or raise ROFI_HANG_REPORT",
              name, (double)settings.hang_report / SECOND, whom);
}

static void begin(struct collective *call, enum kind kind, size_t size, uint64_t arguments)
{
    uint64_t digest = scramble(scramble(size) + (arguments << 2 | kind)) & DIGEST_MASK;

    call->label = ++call->team->sequence[call->sequence].calls << NUMBER_SHIFT | digest | 1;
}

ALWAYS_INLINE struct flow flow_with(struct collective *call, unsigned index, const void *buffer,
                                    size_t at, size_t size)
{
    return (struct flow){
        team_pipe(call->team, call->sequence, index), (char *)buffer, at, size, SIZE_MAX, 0, NULL};
}

/* Where the flow's next byte is, and how many of the next @size lie there in a row. */
ALWAYS_INLINE size_t next_run(const struct flow *flow, size_t *size)
{
    size_t at = flow->at + flow->done;

    at -= at >= flow->wrap ? flow->wrap : 0;
    *size = MIN(*size, flow->wrap - at);
    return at;
}

static NOINLINE void report(const struct collective *call, const struct pipe *pipe)
{
    char whom[32];

    snprintf(whom, sizeof(whom), "PE %u", pipe->pe);
    report_long_wait(call->name, whom);
}

static NOINLINE void wait_for_window(const struct collective *call, struct pipe *pipe)
{
    for (struct wait wait = wait_for(&own_control()->bell, settings.hang_report);
         pipe_backlog(pipe) > WINDOW;) {
        if (!wait_step(&wait))
            report(call, pipe);
    }
}

/* Over the network, a long message opens with a short piece, which gets the receiver's offer. */
ALWAYS_INLINE size_t stride_of(const struct flow *out)
{
    if (likely(out->size <= STRIDE) || heap.of[out->pipe->pe])
        return STRIDE;
    return !out->done ? UNSPLIT_SIZE : pipe_has_offer(out->pipe) ? WINDOW / 2 : STRIDE;
}

/* Sends one piece of up to @size bytes. A member that has failed ends the message with an empty
 * digest. */
ALWAYS_INLINE void give(struct collective *call, struct flow *out, size_t size)
{
    struct piece piece = {.label = call->label & ~DIGEST_MASK};

    if (unlikely(pipe_backlog(out->pipe) > WINDOW))
        wait_for_window(call, out->pipe);
    if (likely(!call->err)) {
        piece.label = call->label;
        piece.remaining = out->size - out->done;
        piece.size = MIN(MIN(size, piece.remaining), stride_of(out));
        piece.data = out->buffer + next_run(out, &piece.size);
    }
    pipe_send(out->pipe, &piece);
    if (out->duplicate)
        copy_bytes(out->duplicate + out->done, piece.data, piece.size);
    out->done += piece.size;
    if (piece.size == piece.remaining)
        out->pipe = NULL;
}

static NOINLINE void take_mismatch(struct collective *call, struct flow *in,
                                   const struct piece *piece)
{
    int64_t lead = (int64_t)((piece->label & ~DIGEST_MASK) - (call->label & ~DIGEST_MASK));
    unsigned pe = in->pipe->pe;

    /* Members that disagreed on a root can leave pieces of an earlier call, or skip this one. */
    if (lead <= 0)
        pipe_consume(in->pipe, piece);
    if (lead < 0)
        return;
    if (lead > 0 || piece->size == piece->remaining)
        in->pipe = NULL;
    if (!call->err)
        call->err = FAIL(EINVAL, "%s PE %u; every member must pass the same size, type, %s",
                         piece->label & DIGEST_MASK ? "this call does not match the one on"
                                                    : "this call has a mismatch or failed on",
                         pe, "operation and root, and valid buffers");
}

/* Receives one piece. */
ALWAYS_INLINE void take(struct collective *call, struct flow *in, const struct reduction *reduction)
{
    struct piece piece;

    for (struct wait wait = wait_for(&own_control()->bell, settings.hang_report);
         !pipe_peek(in->pipe, &piece);) {
        if (!wait_step(&wait))
            report(call, in->pipe);
    }
    if (unlikely(call->err || piece.label != call->label || piece.remaining != in->size - in->done))
        return take_mismatch(call, in, &piece);

    size_t run = piece.size, at = next_run(in, &run);
    if (unlikely(!in->done && piece.size < in->size) && fits(in->at, in->size, in->wrap) &&
        (!reduction || reduction->own != in->buffer))
        pipe_offer(in->pipe, in->buffer + at + piece.size, in->size - piece.size);
    if (reduction) {
        const char *own = reduction->own + at, *other = piece.data ? piece.data : in->buffer + at;

        elements_combine(reduction->type, reduction->op, in->buffer + at,
                         reduction->own_first ? own : other, reduction->own_first ? other : own,
                         piece.size >> __builtin_ctz(datatypes[reduction->type].size));
    } else if (likely(piece.data)) {
        copy_bytes(in->buffer + at, piece.data, run);
        copy_bytes(in->buffer, piece.data + run, piece.size - run);
    }
    pipe_consume(in->pipe, &piece);
    in->done += piece.size;
    if (in->done == in->size)
        in->pipe = NULL;
}

/* Sends and receives at once, a stride ahead, so that both stay in the cache and the window. */
ALWAYS_INLINE void exchange(struct collective *call, struct flow out, struct flow in,
                            const struct reduction *reduction)
{
    if (in.pipe) /* sending ends in a fence, which would hold up the first look at the answer */
        __builtin_prefetch(load_relaxed(&in.pipe->head));
    while (out.pipe) {
        give(call, &out, SIZE_MAX);
        while (in.pipe && !call->err && out.done > (in.done ? in.done + STRIDE : 0))
            take(call, &in, reduction);
    }
    while (in.pipe)
        take(call, &in, reduction);
}

/* A binomial tree. Each piece goes on to the children as soon as it has arrived. */
void collective_broadcast(struct collective *call, void *buffer, size_t size, unsigned root_index)
{
    unsigned members = call->team->size, own = call->team->own_index;
    unsigned rank = own >= root_index ? own - root_index : own + members - root_index;
    unsigned span = 1, children = 0;
    struct flow in = {.done = size}, out[32];

    begin(call, BROADCAST, size, root_index);
    while (span < members && !(rank & span))
        span *= 2;
    if (rank)
        in = flow_with(call, own >= span ? own - span : own + members - span, buffer, 0, size);
    while (span /= 2) {
        unsigned child = own + span < members ? own + span : own + span - members;

        if (rank + span < members)
            out[children++] = flow_with(call, child, buffer, 0, size);
    }
    for (bool more = true; more;) {
        if (in.pipe)
            take(call, &in, NULL);
        more = in.pipe;
        for (unsigned i = 0; i < children; i++) {
            if (out[i].pipe && (!in.pipe || call->err || out[i].done < in.done))
                give(call, &out[i], in.done - out[i].done);
            more |= out[i].pipe != NULL; /* a child that offered a place gets ahead of the rest */
        }
    }
}

/* In each round, a member passes on all the blocks that it holds, doubling their number. */
void collective_allgather(struct collective *call, void *all, const void *mine, size_t size)
{
    unsigned members = call->team->size, own = call->team->own_index;

    size = call->err ? 0 : size;

    char *block = (char *)all + own * size;
    bool apart = members > 1 && !overlap(mine, size, all, members * size);

    begin(call, ALLGATHER, size, 0);
    if (!apart && size && mine != block)
        memmove(block, mine, size);
    for (unsigned held = 1; held < members; held *= 2) {
        unsigned to = own >= held ? own - held : own + members - held, first_out = own;
        unsigned from = own + held < members ? own + held : own + held - members, first_in = from;
        size_t length = MIN(held, members - held) * size;

        /* Where they can, members swap in pairs: tcp then sends no separate acknowledgements. */
        if (powerof2(members)) {
            to = from = own ^ held;
            first_out = own & -held;
            first_in = from & -held;
        }

        struct flow out = flow_with(call, to, all, first_out * size, length);
        struct flow in = flow_with(call, from, all, first_in * size, length);

        out.wrap = in.wrap = members * size;
        if (held == 1 && apart) {
            out = flow_with(call, to, mine, 0, size);
            out.duplicate = block;
        }
        exchange(call, out, in, NULL);
    }
}

/*
 * Among the first @members, a power of two. Partners swap whole short vectors. Long ones they
 * halve in each round, so that each element is reduced once, and then gather in reverse. The
 * partners are the same either way, so a mismatch has reached everyone before the two ways part.
 */
static void reduce_among(struct collective *call, unsigned members, char *result, size_t size,
                         struct reduction *reduction)
{
    unsigned own = call->team->own_index, rounds = 0;
    struct range {
        size_t at, size;
    } kept[32], given[32], part = {0, size};

    for (unsigned bit = 1; bit < members; bit *= 2, rounds++) {
        struct range other = part;

        if (size > UNSPLIT_SIZE) {
            size_t half = part.size / 2 & ~(size_t)(LARGEST_ELEMENT - 1);
            struct range low = {part.at, half}, high = {part.at + half, part.size - half};

            kept[rounds] = part = own & bit ? high : low;
            given[rounds] = other = own & bit ? low : high;
        }
        reduction->own_first = !(own & bit);
        exchange(call, flow_with(call, own ^ bit, reduction->own, other.at, other.size),
                 flow_with(call, own ^ bit, result, part.at, part.size), reduction);
        reduction->own = result;
    }
    while (size > UNSPLIT_SIZE && !call->err && rounds--) {
        unsigned partner = own ^ 1u << rounds;

        exchange(call, flow_with(call, partner, result, kept[rounds].at, kept[rounds].size),
                 flow_with(call, partner, result, given[rounds].at, given[rounds].size), NULL);
    }
}

static NOINLINE void one_way(struct collective *call, struct flow out, struct flow in,
                             const struct reduction *reduction)
{
    exchange(call, out, in, reduction);
}

/* Members beyond the largest power of two hand their elements to a deputy, and get the result. */
void collective_allreduce(struct collective *call, void *result, const void *mine, size_t count,
                          rofi_datatype_t type, rofi_atomic_op_t op)
{
    unsigned members = call->team->size, own = call->team->own_index;
    unsigned core = 1u << (31 - __builtin_clz(members));
    size_t size = call->err ? 0 : count * datatypes[type].size;
    struct reduction reduction = {type, op, mine, true};
    const struct flow none = {0};

    begin(call, ALLREDUCE, size, (uint64_t)type << 8 | op);
    if (own >= core) {
        one_way(call, flow_with(call, own - core, mine, 0, size), none, NULL);
        one_way(call, none, flow_with(call, own - core, result, 0, size), NULL);
        return;
    }
    if (own + core < members) {
        one_way(call, none, flow_with(call, own + core, result, 0, size), &reduction);
        reduction.own = result;
    }
    if (members == 1 && result != mine)
        copy_bytes(result, mine, size);
    reduce_among(call, core, result, size, &reduction);
    if (own + core < members)
        one_way(call, flow_with(call, own + core, result, 0, size), none, NULL);
}
