/*
 * What core/ asks of a transport, and what it gives one. A transport knows nothing else of the
 * layers above it. Arguments are already checked, and any thread may make any call but those that
 * start and stop it.
 */
#pragma once

#include "base/settings.h"
#include "base/socket.h"
#include "rofi.h"

#define EVERY_PE UINT32_MAX

struct region;

/* A checked place in some PE's copy of a region. That of an empty range may have no region. */
struct target {
    struct region *region;
    size_t at;
};

struct atomic {
    rofi_datatype_t type;
    rofi_atomic_op_t op;
    size_t count;
    const char *value, *compare; /* null where the operation has none */
    char *result;                /* null if nothing is fetched */
};

enum operation_flags {
    OP_BLOCKS = 1,   /* returns when it, and the earlier writes to that PE, are complete */
    OP_MORE = 8,     /* another operation to that PE follows at once */
    OP_DEVICE = 16,  /* the local buffer is device memory */
    OP_TRACKED = 32, /* a segment that reached() covers */
    OP_NOTICE = 64,  /* a segment that is queued even if the peer is backed up */
    OP_UNORDERED = ROFI_UNORDERED,
    OP_REUSE = ROFI_REUSE,
};

#define LONGEST_MESSAGE ((UINT64_C(1) << 48) - 1)
/* Data up to this size arrives in one segment; others end at multiples of the largest element. */
#define UNSPLIT_SIZE (4 * KIB)

/* Part of a message. A transport may split it, and keeps segments in order with writes. */
struct segment {
    uint64_t label;   /* the sender's; not looked at */
    size_t remaining; /* in the message, counting this segment */
    const char *data; /* null if write() has already put it in place */
    size_t size;
};

/* The sending end of a channel. */
struct outlet {
    unsigned pe;
    uint64_t tag;
    /* For a transport whose receivers read straight from the sender's memory: */
    void *tail;                 /* where it writes next; null at first */
    _Atomic uint64_t *consumed; /* where the receiver says how much it has read */
};

/* How RDMA names the first byte of a registered range. */
struct remote_key {
    uint64_t address, key;
};

/* An empty message, with which the receiver of a segment can answer it. A tag of 0 means none. */
struct answer {
    uint64_t tag, label;
};

/* A transport may hold its lock when it calls these, so they do not call it. */
struct transport_services {
    /* Hands over a segment that has arrived. Returns false if it makes no sense. */
    bool (*deliver)(unsigned from, uint64_t tag, const struct segment *segment,
                    struct answer *answer);
    /* Hands over a queue of segments that @from writes in shared memory. */
    void (*attach)(unsigned from, uint64_t tag, void *first, _Atomic uint64_t *consumed);
    /* Copies between host and device memory. Pinning the host's makes that faster. */
    void (*device_copy)(void *to, const void *from, size_t size);
    void (*device_pin)(void *address, size_t size, bool pinned);
};

struct transport_request {
    const char *provider; /* an entry of the provider list */
    bool one_host;
    unsigned place; /* among the PEs of this host */
    /* An address of this host that other hosts are known to reach, or null. */
    const union ip_address *reachable;
    const struct transport_services *services;
};

struct transport_address {
    uint8_t protocol; /* PEs can talk only if theirs are equal */
    size_t length;
    char bytes[256];
};

/* shm/ needs no provider and no registration, and leaves out the calls that are for a network. */
struct transport {
    /* For a network: whether it can serve this request; if not, the error says why. */
    int (*probe)(const struct transport_request *request);
    /* Optional: whether this host has an RDMA device for @provider, usable or not. */
    bool (*has_device)(const char *provider);
    /* A network also fills in @own, and what `routes` says of it. */
    int (*open)(const struct transport_request *request, struct transport_address *own);
    /* For a network: called for each PE that it leads to, and then start(). */
    int (*add_peer)(unsigned pe, const void *address);
    int (*start)(void);
    /* For a network: ends its threads before regions go. Both calls may follow a failure. */
    void (*stop)(void);
    void (*close)(void);

    /*
     * For a network. No peer uses a region before it is registered, or after it is deregistered.
     * Deregistering returns true if it has cleared the memory, which must then not be discarded.
     */
    int (*register_region)(struct region *region);
    bool (*deregister_region)(struct region *region);

    /* With OP_BLOCKS, @size may be 0. */
    void (*put)(struct target to, char *from, size_t size, unsigned pe, unsigned flags);
    void (*get)(struct target from, char *to, size_t size, unsigned pe, unsigned flags);
    void (*atomic)(struct target target, const struct atomic *atomic, unsigned pe);
    /* Returns when the data may be changed. */
    void (*send)(struct outlet *outlet, const struct segment *segment, unsigned flags);
    /* For a network: a tracked send that copies without waiting, or returns false and does not. */
    bool (*try_send)(struct outlet *outlet, const struct segment *segment);

    /*
     * For a network: RDMA outside regions. expose() lets peers write to a buffer until conceal(),
     * and write() is an unordered put there. Both return false, having done nothing, if they
     * cannot.
     */
    bool (*expose)(void *buffer, size_t size, struct remote_key *key, void **registration);
    void (*conceal)(void *registration);
    bool (*write)(struct remote_key key, size_t at, const char *from, size_t size, unsigned pe);

    /*
     * For a network; on shared memory, an operation is complete when its call returns. A mark
     * stands for the operations so far. reached() never blocks: it tells whether those to @pe,
     * which may be EVERY_PE, are complete, and asks for any proof that is missing. With a @region,
     * it leaves out the PEs whose operations cannot use that region.
     */
    uint64_t (*mark)(void);
    bool (*reached)(uint64_t mark, unsigned pe, const struct region *region);
    /* Whether the buffers given to write() before @mark may be changed. */
    bool (*written)(uint64_t mark, unsigned pe);
    /* A mark for @pe alone, which later operations cannot hold up. It may cost a packet. */
    uint64_t (*ticket)(unsigned pe);

    /* For a thread that waits. Never blocks, and returns whether there was work. */
    bool (*progress)(int64_t time);
    /* For a network: a thread that has called progress() is about to sleep. */
    void (*before_sleep)(void);
};

/* The job's open transports. */
INTERNAL struct routes {
    const struct transport *local;   /* to the PEs whose heaps are mapped here */
    const struct transport *network; /* to the others, or null */
    char provider[NAME_LENGTH], device[NAME_LENGTH];
    bool prefers_rdma;       /* it is worth a round trip to save copying a long message */
    bool pins_memory;        /* so every small region must be registered, whoever its members are */
    _Atomic uint64_t events; /* changes whenever the network has had work */
} routes;
