/*
 * rofi: one-sided communication over a registered heap.
 *
 * A PE is one process of a job. A region is what one collective allocation
 * returns. A member set is a list of distinct PEs, in any order, that includes
 * the caller; a null list means every PE.
 *
 * Threads: every call is thread-safe but those that start and end the job. On
 * each member set, barriers, allocations and data collectives are three
 * independent sequences, each matched in call order. No call is a cancellation
 * point.
 *
 * Ordering: writes (puts, signals, atomics) from one PE to one target take
 * effect in the order they were issued, and a later get sees them. They finish
 * with no further call by either side.
 *
 * Errors: a refused call changes nothing, returns -1 or NULL, sets errno and
 * prints one line to stderr. When a PE dies, the whole job exits non-zero.
 *
 * Inlining: puts, gets, rofi_atomic_op(), rofi_atomic_fetch() and rofi_wait()
 * are macros as well as functions. Define ROFI_NO_INLINE to do without them.
 */
#ifndef ROFI_H
#define ROFI_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ROFI_VERSION "0.5.0"

/* Defined for ROFI programs that name it. No call returns it. */
#define ROFI_ERR_ALLOC 0x01

/* Flags of rofi_alloc() and rofi_sub_alloc(). */
#define ROFI_ALLOC_DEVICE 0x100UL   /* memory on the thread's current CUDA device */
#define ROFI_ALLOC_POPULATE 0x200UL /* commit now, on huge pages if possible */

/* Flags of the calls named. Other calls take flags of 0. */
#define ROFI_UNORDERED 0x400UL /* rofi_put(), rofi_get(): may pass earlier writes */
#define ROFI_REUSE 0x800UL     /* rofi_put(), rofi_put_signal(): the source is free on return */
#define ROFI_NOWAIT 0x1000UL   /* rofi_send(): fail with EAGAIN instead of waiting */

typedef enum {
    ROFI_DATATYPE_INT8,
    ROFI_DATATYPE_UINT8,
    ROFI_DATATYPE_INT16,
    ROFI_DATATYPE_UINT16,
    ROFI_DATATYPE_INT32,
    ROFI_DATATYPE_UINT32,
    ROFI_DATATYPE_INT64,
    ROFI_DATATYPE_UINT64,
    ROFI_DATATYPE_FLOAT,
    ROFI_DATATYPE_DOUBLE,
    ROFI_DATATYPE_FLOAT_COMPLEX,
    ROFI_DATATYPE_DOUBLE_COMPLEX
} rofi_datatype_t;

/* What each does to the target t, given the value v and the compare operand c. */
typedef enum {
    ROFI_ATOMIC_OP_MIN,      /* if (v < t) t = v */
    ROFI_ATOMIC_OP_MAX,      /* if (v > t) t = v */
    ROFI_ATOMIC_OP_SUM,      /* t = t + v; integers wrap */
    ROFI_ATOMIC_OP_PROD,     /* t = t * v; integers wrap */
    ROFI_ATOMIC_OP_LOR,      /* t = t || v */
    ROFI_ATOMIC_OP_LAND,     /* t = t && v */
    ROFI_ATOMIC_OP_BOR,      /* t = t | v */
    ROFI_ATOMIC_OP_BAND,     /* t = t & v */
    ROFI_ATOMIC_OP_LXOR,     /* t = !t != !v */
    ROFI_ATOMIC_OP_BXOR,     /* t = t ^ v */
    ROFI_ATOMIC_OP_READ,     /* leaves t as it is */
    ROFI_ATOMIC_OP_CSWAP,    /* if (c == t) t = v */
    ROFI_ATOMIC_OP_CSWAP_NE, /* if (c != t) t = v */
    ROFI_ATOMIC_OP_CSWAP_LE, /* if (c <= t) t = v */
    ROFI_ATOMIC_OP_CSWAP_LT, /* if (c < t) t = v */
    ROFI_ATOMIC_OP_CSWAP_GE, /* if (c >= t) t = v */
    ROFI_ATOMIC_OP_CSWAP_GT, /* if (c > t) t = v */
    ROFI_ATOMIC_OP_MSWAP,    /* t = (v & c) | (t & ~c) */
    ROFI_ATOMIC_OP_WRITE     /* t = v */
} rofi_atomic_op_t;

typedef enum {
    ROFI_CMP_EQ,
    ROFI_CMP_NE,
    ROFI_CMP_LT,
    ROFI_CMP_LE,
    ROFI_CMP_GT,
    ROFI_CMP_GE
} rofi_cmp_t;

#pragma GCC visibility push(default)

/* The job */

/**
 * rofi_init() - Join the job that the launcher started.
 *
 * @providers lists backends, split by ";" or ","; each pair of PEs uses the
 * first that can connect them. NULL, "" and "auto" mean shared memory inside a
 * host and the best network between hosts, and so does a list of which nothing
 * is available. @domains lists devices or interfaces in order of preference.
 * ROFI_PROVIDER and ROFI_DOMAIN override the arguments. Every PE calls this
 * once, before or after MPI_Init(). ROFI_RANK, ROFI_SIZE, ROFI_ROOT and
 * ROFI_SECRET can stand in for a launcher. With neither, the program is a job
 * of one PE.
 *
 * Return: 0, or -1 with errno EINVAL (bad setting, or a second call) or EIO.
 */
int rofi_init(const char *providers, const char *domains);

/**
 * rofi_init_with() - Join a job as PE @pe of @npes, with no launcher.
 *
 * Otherwise the same as rofi_init(). The PEs find each other through @allgather,
 * which must collect @size bytes at @mine from every PE into @all, by PE, and
 * return 0. It is called a few times with @context, only on the calling thread
 * and only before this call returns. Disjoint groups of processes may each form
 * a job of their own.
 *
 * Return: 0, or -1 with errno EINVAL (bad argument or setting) or EIO.
 */
int rofi_init_with(const char *providers, const char *domains, unsigned pe, unsigned npes,
                   int (*allgather)(void *all, const void *mine, size_t size, void *context),
                   void *context);

/**
 * rofi_finit() - Leave the job, together with every other PE.
 *
 * Does what rofi_wait() does, waits for all PEs, and frees the regions that are
 * still live. A PE that exits without calling this fails the job.
 *
 * Return: 0, or -1 with errno EINVAL (no job).
 */
int rofi_finit(void);

/**
 * rofi_get_size() - Count the PEs of the job.
 *
 * Return: the count, or 0 with errno EINVAL (no job).
 */
unsigned rofi_get_size(void);

/**
 * rofi_get_id() - Tell which PE the caller is.
 *
 * Return: a number below rofi_get_size(), or 0 with errno EINVAL (no job).
 */
unsigned rofi_get_id(void);

/**
 * rofi_get_provider() - Name what carries traffic to PE @pe.
 *
 * A PE always reaches itself through memory, which is reported as "shm".
 *
 * Return: "shm", "tcp", "verbs" or another libfabric provider's name, or NULL
 * with errno EINVAL.
 */
const char *rofi_get_provider(unsigned pe);

/**
 * rofi_abort() - End the whole job with exit status @status.
 *
 * Flushes the caller's stdio first, for up to 3 s, runs no exit handlers, and
 * does not return. The status is cut to its low byte, or is 1 if that would turn
 * a failure into 0.
 */
void rofi_abort(int status) __attribute__((noreturn));

/**
 * rofi_last_error() - Describe this thread's last failed call.
 *
 * Return: a sentence that stays valid until the thread's next failure, or "".
 */
const char *rofi_last_error(void);

/* Regions */

/**
 * rofi_alloc() - Allocate a region together with every other PE.
 *
 * Stores the address of the caller's copy in *@addr. The memory is zeroed and
 * page-aligned. It is committed when first touched, unless the network must pin
 * it or @flags has ROFI_ALLOC_POPULATE. @size may differ between PEs and may be
 * 0; every PE's address range spans the largest size. The call succeeds or
 * fails on all PEs together.
 *
 * The PEs' addresses of a host region are equal modulo 1 GiB, so all need the
 * same padding for any alignment up to that. The region is a shared mapping: a
 * program may alias its pages elsewhere by mremap() with an old size of 0, and
 * must remove the alias before it releases the region.
 *
 * With ROFI_ALLOC_DEVICE, which all PEs must pass alike, the memory is on the
 * calling thread's current CUDA device and is committed at once. Only puts and
 * gets accept device memory. They do not store its tail last, and do not copy
 * a small device source before they return.
 *
 * Return: 0, or -1 with errno EINVAL, ENOMEM (more than the host's memory plus
 * swap, or no room) or ENOTSUP (no GPU).
 */
int rofi_alloc(size_t size, unsigned long flags, void **addr);

/**
 * rofi_sub_alloc() - Allocate a region among the @npes members in @pes.
 *
 * Otherwise the same as rofi_alloc(). Only the members call it.
 *
 * Return: as rofi_alloc().
 */
int rofi_sub_alloc(size_t size, unsigned long flags, void **addr, const uint64_t *pes,
                   uint64_t npes);

/**
 * rofi_release() - Give up the region that starts at @addr.
 *
 * Never waits for a peer, and does not cancel operations already started. The
 * other members may go on using this PE's copy. Its memory goes back to the
 * system once every member has released the region.
 *
 * Return: 0, or -1 with errno EINVAL (not the start of a live region).
 */
int rofi_release(void *addr);

/**
 * rofi_sub_release() - Give up a region that the @npes members in @pes share.
 *
 * Otherwise the same as rofi_release().
 *
 * Return: 0, or -1 with errno EINVAL (bad @addr, or not the region's members).
 */
int rofi_sub_release(void *addr, const uint64_t *pes, uint64_t npes);

/**
 * rofi_get_remote_addr() - Translate @local to the address that PE @pe uses.
 *
 * Return: the address, or NULL with errno EINVAL (bad @pe) or EFAULT.
 */
void *rofi_get_remote_addr(const void *local, unsigned pe);

/**
 * rofi_get_local_addr_from_remote_addr() - Invert rofi_get_remote_addr().
 *
 * Return: the caller's address for what PE @pe knows as @remote, or NULL with
 * errno EINVAL (bad @pe) or EFAULT.
 */
void *rofi_get_local_addr_from_remote_addr(const void *remote, unsigned pe);

/**
 * rofi_ptr() - Find PE @pe's copy of @addr for plain loads and stores.
 *
 * For a device region, the pointer is one that a kernel can use. It is valid
 * until the caller releases the region.
 *
 * Return: the pointer; NULL, silently, with errno ENOTSUP if the network carries
 * traffic to @pe; or NULL with errno EINVAL (bad @pe) or EFAULT.
 */
void *rofi_ptr(const void *addr, unsigned pe);

/* Puts and gets */

/**
 * rofi_put() - Start copying @size bytes from @src to @dst on PE @pe.
 *
 * @dst is the caller's own address for the target, and the range must lie
 * within @pe's size of that region. @src may be any memory. Up to 256 bytes are
 * copied before the call returns; leave a larger source unchanged until the put
 * completes. The tail, the largest aligned unit of 8, 4, 2 or 1 bytes that ends
 * the range, is stored last, once, whole and with release ordering, so the
 * target may poll it.
 *
 * With ROFI_REUSE, @src may be changed as soon as the call returns, at any size.
 * Up to 128 KiB are copied, so the call waits for @pe only as any put does when
 * the network's queue is full. A longer put waits where that is cheaper.
 *
 * With ROFI_UNORDERED, the put may pass earlier writes and other unordered
 * operations, and its tail is not special. Later operations without the flag
 * still follow it.
 *
 * Return: 0, or -1 with errno EINVAL (bad argument) or EFAULT (bad range).
 */
int rofi_put(void *dst, const void *src, size_t size, unsigned pe, unsigned long flags);

/**
 * rofi_iput() - Put, and block until the data is visible on PE @pe.
 *
 * Also completes earlier writes to @pe, so a @size of 0 flushes that PE. It does
 * not complete earlier gets, or the results of fetching atomics: a ticket does.
 *
 * Return: as rofi_put().
 */
int rofi_iput(void *dst, const void *src, size_t size, unsigned pe, unsigned long flags);

/**
 * rofi_get() - Start copying @size bytes from @src on PE @pe to @dst.
 *
 * @src is the caller's own address for the source; @dst may be any memory. The
 * data is in place once rofi_wait() or a ticket has completed the get. A get sees
 * earlier writes to @pe, unless @flags has ROFI_UNORDERED. A later write may
 * overtake it.
 *
 * Return: as rofi_put().
 */
int rofi_get(void *dst, const void *src, size_t size, unsigned pe, unsigned long flags);

/**
 * rofi_iget() - Get, and block until the data is in @dst.
 *
 * Also completes earlier writes to @pe, but not earlier gets or fetches.
 *
 * Return: as rofi_put().
 */
int rofi_iget(void *dst, const void *src, size_t size, unsigned pe, unsigned long flags);

/**
 * rofi_put_signal() - Put, then update the word @signal on PE @pe.
 *
 * @op is ROFI_ATOMIC_OP_WRITE or ROFI_ATOMIC_OP_SUM, applied atomically with
 * @value. @signal is an aligned word in any host region. Whoever sees the signal
 * sees the data. With a @size of 0, only the signal is sent.
 *
 * @src is reusable when that of rofi_put() would be: on return up to 256 bytes or
 * with ROFI_REUSE, and otherwise once the put is complete or @pe has seen the signal.
 *
 * Return: as rofi_put().
 */
int rofi_put_signal(void *dst, const void *src, size_t size, uint64_t *signal, uint64_t value,
                    rofi_atomic_op_t op, unsigned pe, unsigned long flags);

/* Completion */

/**
 * rofi_wait() - Complete every operation that this process has started.
 *
 * Covers all threads. On return, written data is visible at its targets and
 * fetched data is in place.
 *
 * Return: 0, or -1 with errno EINVAL (no job).
 */
int rofi_wait(void);

/**
 * rofi_test() - Tell, without blocking, whether all operations are complete.
 *
 * Return: 1 if rofi_wait() would return at once, else 0; or -1 with errno EINVAL
 * (no job).
 */
int rofi_test(void);

/**
 * rofi_ticket() - Name the operations that this process has started to PE @pe so far.
 *
 * Covers all threads' puts, gets and atomics. A ticket is a plain number: it needs
 * no freeing, stays valid for the whole job, and any thread may wait on it, any
 * number of times. A ticket of 0 stands for nothing that is unfinished.
 *
 * Return: the ticket, or 0 with errno EINVAL (bad @pe).
 */
uint64_t rofi_ticket(unsigned pe);

/**
 * rofi_wait_ticket() - Complete the operations to PE @pe that @ticket stands for.
 *
 * On return, their written data is visible and their fetched data is in place. It
 * waits for no later operation and for no other PE, though the GPU first runs the
 * earlier copies to other neighbours. A @timeout_ms of -1 means no limit, and 0
 * tests once. Polling with 0 is enough to complete a ticket promptly.
 *
 * Return: 0, or -1 with errno ETIMEDOUT (silently) or EINVAL.
 */
int rofi_wait_ticket(unsigned pe, uint64_t ticket, int timeout_ms);

/**
 * rofi_flush() - Make progress without blocking.
 *
 * Never needed, but it shortens the network's latency in a polling loop.
 *
 * Return: 0, or -1 with errno EINVAL (no job).
 */
int rofi_flush(void);

/**
 * rofi_wait_until() - Block until *@addr compares to *@value as @cmp says.
 *
 * @addr is an aligned element of @type in any host memory, and anyone may store
 * to it. The call has acquire ordering. A @timeout_ms of -1 means no limit, and
 * 0 tests once. Complex types take only ROFI_CMP_EQ and ROFI_CMP_NE.
 *
 * Return: 0, or -1 with errno ETIMEDOUT (silently), EINVAL or ENOTSUP.
 */
int rofi_wait_until(const volatile void *addr, rofi_datatype_t type, rofi_cmp_t cmp,
                    const void *value, int timeout_ms);

/* Atomics */

/**
 * rofi_has_atomics() - Tell whether atomics are available.
 *
 * Return: 1, on every backend.
 */
int rofi_has_atomics(void);

/**
 * rofi_query_atomic() - Tell whether rofi_atomic_op() takes @op on @type.
 *
 * It takes MIN to BXOR, and WRITE. In every call, the bitwise operations need an
 * integer type, and those that order values need a type that is not complex.
 *
 * Return: 0 if so, else -1, silently, with errno ENOTSUP or EINVAL.
 */
int rofi_query_atomic(rofi_datatype_t type, rofi_atomic_op_t op);

/**
 * rofi_query_fetch_atomic() - Tell whether rofi_atomic_fetch() takes @op on @type.
 *
 * It takes what rofi_atomic_op() takes, and READ.
 *
 * Return: as rofi_query_atomic().
 */
int rofi_query_fetch_atomic(rofi_datatype_t type, rofi_atomic_op_t op);

/**
 * rofi_query_compare_atomic() - Tell whether rofi_compare_atomic() takes @op on @type.
 *
 * It takes the CSWAP operations and MSWAP.
 *
 * Return: as rofi_query_atomic().
 */
int rofi_query_compare_atomic(rofi_datatype_t type, rofi_atomic_op_t op);

/**
 * rofi_atomic_op() - Start applying @op to @count elements at @addr on PE @pe.
 *
 * @addr is the caller's own address for the target, aligned to the element's
 * size. @value holds @count operands, which are copied before the call returns.
 * Each element is updated atomically against all other atomics, from any PE, and
 * against the owner's C11 atomics.
 *
 * Return: 0, or -1 with errno EINVAL, EFAULT (bad range) or ENOTSUP.
 */
ssize_t rofi_atomic_op(void *addr, const void *value, size_t count, rofi_datatype_t type,
                       rofi_atomic_op_t op, unsigned pe);

/**
 * rofi_atomic_fetch() - Like rofi_atomic_op(), and fetch the old elements.
 *
 * They are in @result once rofi_wait() or a ticket has completed the operation.
 * READ may pass a null @value.
 *
 * Return: as rofi_atomic_op().
 */
ssize_t rofi_atomic_fetch(void *addr, const void *value, void *result, size_t count,
                          rofi_datatype_t type, rofi_atomic_op_t op, unsigned pe);

/**
 * rofi_compare_atomic() - Like rofi_atomic_fetch(), with operands in @compare too.
 *
 * Return: as rofi_atomic_op().
 */
ssize_t rofi_compare_atomic(void *addr, const void *value, const void *compare, void *result,
                            size_t count, rofi_datatype_t type, rofi_atomic_op_t op, unsigned pe);

/* Messages */

/**
 * rofi_send() - Send the @size bytes at @buf to PE @pe.
 *
 * Returns when @buf is reusable. Messages from one sender arrive in order. It
 * waits for receivers only while this PE's earlier, unreceived messages hold over
 * 64 MiB. Each destination has 64 KiB outside that limit, and a message that fits
 * there does not wait. Both figures include a header of about 32 bytes a message.
 *
 * With ROFI_NOWAIT, it sends nothing where it would wait for receivers, or behind
 * another thread that may be waiting for the network to @pe. Only a message of over
 * 4 MiB, once accepted, waits for the network to carry it.
 *
 * Return: 0, or -1 with errno EAGAIN (silently, and only with ROFI_NOWAIT), EINVAL
 * or ENOMEM (no room to hold the message).
 */
int rofi_send(unsigned pe, const void *buf, size_t size, unsigned long flags);

/**
 * rofi_recv() - Block for the next message from any PE, and copy it to @buf.
 *
 * @size is the capacity of @buf. The next message is the one last probed or
 * found too long, unless another thread has received it.
 *
 * Return: 0, or -1 with errno EINVAL or EMSGSIZE (the message stays queued).
 */
int rofi_recv(void *buf, size_t size, unsigned long flags);

/**
 * rofi_recv_from() - Receive the next message, and tell its sender and length.
 *
 * Does in one step what rofi_probe() and rofi_recv() do, so several threads may
 * receive. @pe may be null. A @timeout_ms of -1 means no limit, and 0 tests once.
 * Once a message has begun to arrive, the call waits for all of it.
 *
 * Return: the length, or -1 with errno ETIMEDOUT (silently), EINVAL or EMSGSIZE (the
 * message stays queued).
 */
ssize_t rofi_recv_from(unsigned *pe, void *buf, size_t size, int timeout_ms);

/**
 * rofi_probe() - Wait for a message, and tell its sender and length.
 *
 * The message stays queued, where another thread may take it. @pe or @size may be
 * null. A @timeout_ms of -1 means no limit, and 0 tests once.
 *
 * Return: 0, or -1 with errno ETIMEDOUT (silently) or EINVAL.
 */
int rofi_probe(unsigned *pe, size_t *size, int timeout_ms);

/* Collectives */

/**
 * rofi_barrier() - Do what rofi_wait() does, then wait for every PE.
 */
void rofi_barrier(void);

/**
 * rofi_sub_barrier() - Do what rofi_wait() does, then wait for the members in @pes.
 *
 * Return: 0, or -1 with errno EINVAL (bad member set).
 */
int rofi_sub_barrier(const uint64_t *pes, uint64_t npes);

/**
 * rofi_broadcast() - Copy @size bytes at @buf from PE @root to the other members.
 *
 * @root is a PE of the job, not an index into @pes. The buffers of all data
 * collectives may be any host memory. When members disagree on a size, type or
 * operation, or one passes a bad buffer, each member that would get wrong data
 * fails instead; its output buffer is then unspecified. Members that name
 * different roots, or make different calls, may wait for each other.
 *
 * Return: 0, or -1 with errno EINVAL or ENOTSUP (device memory).
 */
int rofi_broadcast(void *buf, size_t size, unsigned root, const uint64_t *pes, uint64_t npes);

/**
 * rofi_allgather() - Collect @size bytes at @src from each member into @dst.
 *
 * @dst holds the blocks by ascending PE. @src may be the caller's block of @dst.
 *
 * Return: as rofi_broadcast().
 */
int rofi_allgather(void *dst, const void *src, size_t size, const uint64_t *pes, uint64_t npes);

/**
 * rofi_allreduce() - Combine @count elements at @src across the members into @dst.
 *
 * @op is one of MIN to BXOR. Every member gets the same bits. @dst may equal
 * @src, but must not otherwise overlap it.
 *
 * Return: 0, or -1 with errno EINVAL or ENOTSUP (@op does not apply to @type).
 */
int rofi_allreduce(void *dst, const void *src, size_t count, rofi_datatype_t type,
                   rofi_atomic_op_t op, const uint64_t *pes, uint64_t npes);

/*
 * The inline path. Nothing below is for programs to name.
 *
 * An aligned put, get or add of one 8-byte word to a PE on this host is done in the caller, with
 * the same checks and promises. Anything else, and anything wrong, goes to the library.
 */
#if !defined(ROFI_NO_INLINE) && defined(__GNUC__) &&                                               \
    ((defined(__STDC_VERSION__) && __STDC_VERSION__ >= 199901L) ||                                 \
     (defined(__cplusplus) && __cplusplus >= 201103L))

/* The library writes these. All zeros mean "always call", and a new layout gets a new name. */
extern struct rofi_tables {
    uintptr_t heap;
    size_t heap_size;
    /* For each 2 MiB of the heap, the offsets below this are valid on every PE. */
    uint32_t *huge_page_bytes;
    uint16_t *page_bytes; /* the same for each 4 KiB, in small regions */
    char *const *heap_of; /* by PE; null if the network leads to it */
    unsigned npes, all_mapped;
    /* While these agree, no GPU driver is loaded: so no device memory, and no copy under way. */
    const unsigned long long *libraries_loaded;
    unsigned long long libraries_searched;
} rofi_tables_v1;

/* This thread has written since its last fence. */
extern __thread unsigned char rofi_unfenced_v1 __attribute__((tls_model("initial-exec")));

#pragma GCC diagnostic push
#ifdef __cplusplus
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

#define ROFI_INLINE static inline __attribute__((always_inline, unused))

ROFI_INLINE int rofi_inline_no_gpu(void)
{
    const unsigned long long *loaded =
        __atomic_load_n(&rofi_tables_v1.libraries_loaded, __ATOMIC_RELAXED);

    return __atomic_load_n(loaded, __ATOMIC_RELAXED) ==
           __atomic_load_n(&rofi_tables_v1.libraries_searched, __ATOMIC_RELAXED);
}

/* Writes may still sit in this core's store buffer, where later loads pass them. */
ROFI_INLINE void rofi_inline_fence(void)
{
    if (rofi_unfenced_v1) {
        rofi_unfenced_v1 = 0;
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    }
}

/* The size test only keeps compilers from warning about a path that is never taken. */
ROFI_INLINE int rofi_inline_is_buffer(const void *local)
{
    return local && __builtin_object_size(local, 0) >= 8;
}

/* Whether @addr is a valid word on a mapped @pe. If so, *@word is that PE's copy. */
ROFI_INLINE long rofi_inline_find(uint64_t **word, const void *addr, unsigned pe, int wanted)
{
    const struct rofi_tables *t = &rofi_tables_v1;
    size_t at;

    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* The compiler moves nothing past a call either. */
    at = (uintptr_t)addr - t->heap;
    if (__builtin_expect(!wanted || at % 8 || at >= t->heap_size || pe >= t->npes, 0))
        return 0;
    *word = (uint64_t *)((uintptr_t)t->heap_of[pe] + at);
    return __builtin_expect(t->heap_of[pe] && rofi_inline_no_gpu() &&
                                (at % (1 << 21) < t->huge_page_bytes[at >> 21] ||
                                 at % (1 << 12) < t->page_bytes[at >> 12]),
                            1);
}

ROFI_INLINE int rofi_inline_put(int blocks, void *dst, const void *src, size_t size, unsigned pe,
                                unsigned long flags)
{
    uint64_t *word, value;

    if (!rofi_inline_find(&word, dst, pe, size == 8 && !flags && rofi_inline_is_buffer(src)))
        return blocks ? rofi_iput(dst, src, size, pe, flags) : rofi_put(dst, src, size, pe, flags);
    __builtin_memcpy(&value, src, 8);
    __atomic_store_n(word, value, __ATOMIC_RELEASE); /* Whoever sees it sees all earlier writes. */
    rofi_unfenced_v1 = 1;
    if (blocks)
        rofi_inline_fence();
    return 0;
}

ROFI_INLINE int rofi_inline_get(int blocks, void *dst, const void *src, size_t size, unsigned pe,
                                unsigned long flags)
{
    uint64_t *word, value;

    if (!rofi_inline_find(&word, src, pe, size == 8 && !flags && rofi_inline_is_buffer(dst)))
        return blocks ? rofi_iget(dst, src, size, pe, flags) : rofi_get(dst, src, size, pe, flags);
    if (blocks)
        rofi_inline_fence();
    value = __atomic_load_n(word, __ATOMIC_ACQUIRE); /* Later gets see what a flag announced. */
    __builtin_memcpy(dst, &value, 8);
    return 0;
}

ROFI_INLINE int rofi_inline_add(uint64_t *old, void *addr, const void *value, size_t count,
                                rofi_datatype_t type, rofi_atomic_op_t op, unsigned pe)
{
    uint64_t *word;

    if (!rofi_inline_find(&word, addr, pe,
                          count == 1 && op == ROFI_ATOMIC_OP_SUM && rofi_inline_is_buffer(value) &&
                              (type == ROFI_DATATYPE_INT64 || type == ROFI_DATATYPE_UINT64)))
        return 0;
    __builtin_memcpy(old, value, 8);
    *old = __atomic_fetch_add(word, *old, __ATOMIC_SEQ_CST);
#ifndef __x86_64__ /* There every atomic is a full fence. */
    rofi_unfenced_v1 = 1;
#endif
    return 1;
}

ROFI_INLINE ssize_t rofi_inline_op(void *addr, const void *value, size_t count,
                                   rofi_datatype_t type, rofi_atomic_op_t op, unsigned pe)
{
    uint64_t old;

    if (!rofi_inline_add(&old, addr, value, count, type, op, pe))
        return rofi_atomic_op(addr, value, count, type, op, pe);
    return 0;
}

ROFI_INLINE ssize_t rofi_inline_fetch(void *addr, const void *value, void *result, size_t count,
                                      rofi_datatype_t type, rofi_atomic_op_t op, unsigned pe)
{
    uint64_t old;

    if (!rofi_inline_is_buffer(result) || !rofi_inline_add(&old, addr, value, count, type, op, pe))
        return rofi_atomic_fetch(addr, value, result, count, type, op, pe);
    __builtin_memcpy(result, &old, 8);
    return 0;
}

ROFI_INLINE int rofi_inline_wait(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* as above */
    if (!__builtin_expect(rofi_tables_v1.all_mapped && rofi_inline_no_gpu(), 1))
        return rofi_wait();
    rofi_inline_fence();
    return 0;
}

#pragma GCC diagnostic pop

#define rofi_put(...) rofi_inline_put(0, __VA_ARGS__)
#define rofi_iput(...) rofi_inline_put(1, __VA_ARGS__)
#define rofi_get(...) rofi_inline_get(0, __VA_ARGS__)
#define rofi_iget(...) rofi_inline_get(1, __VA_ARGS__)
#define rofi_atomic_op(...) rofi_inline_op(__VA_ARGS__)
#define rofi_atomic_fetch(...) rofi_inline_fetch(__VA_ARGS__)
#define rofi_wait(...) rofi_inline_wait(__VA_ARGS__)

#endif

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
