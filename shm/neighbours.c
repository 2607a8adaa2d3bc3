#include "shm/shm.h"

#include "base/socket.h"
#include "memory/heap.h"

#include <poll.h>
#include <sched.h>

struct heap_message {
    uint64_t secret, owner;
};

union attachments {
    struct cmsghdr first;
    char room[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
};

/* A connected socket would hear only its peer, so a second one probes and sends. */
static int receiver = -1, sender = -1;

int neighbours_open(uint64_t id)
{
    struct sockaddr_un address;
    socklen_t length = local_address(&address, "heap", id);
    int on = 1;

    if ((receiver = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0 ||
        (sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) < 0 ||
        setsockopt(receiver, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) ||
        bind(receiver, (struct sockaddr *)&address, length))
        return FAIL_SYSTEM("cannot open a socket for neighbours");
    return 0;
}

void neighbours_close(void)
{
    close_descriptor(&receiver);
    close_descriptor(&sender);
}

int neighbours_include(uint64_t id)
{
    struct sockaddr_un address;
    socklen_t length = local_address(&address, "heap", id);

    if (connect(sender, (struct sockaddr *)&address, length) == 0)
        return 1;
    return errno == ECONNREFUSED ? 0 : FAIL_SYSTEM("cannot look for neighbours");
}

/* -EAGAIN while more of the user's descriptors are in flight than `ulimit -n`. */
static int send_heap(int fd, unsigned owner)
{
    struct heap_message note = {job.secret, owner};
    union attachments attached = {.room = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&note, sizeof(note)},
                             .msg_iovlen = 1,
                             .msg_control = &attached,
                             .msg_controllen = CMSG_SPACE(sizeof(fd))};

    attached.first.cmsg_len = CMSG_LEN(sizeof(fd));
    attached.first.cmsg_level = SOL_SOCKET;
    attached.first.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&attached.first), &fd, sizeof(fd));
    if (TEMP_FAILURE_RETRY(sendmsg(sender, &message, MSG_NOSIGNAL)) >= 0)
        return 0;
    return errno == ETOOMANYREFS ? -EAGAIN : FAIL_SYSTEM("cannot pass a heap to a neighbour");
}

/* Keeps one descriptor of those that came with @message, and tells who sent it. */
static int unpack(struct msghdr *message, uid_t *user)
{
    int kept = -1;

    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS) {
            memcpy(user, CMSG_DATA(part) + offsetof(struct ucred, uid), sizeof(*user));
            continue;
        }
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            if (kept >= 0)
                close(kept);
            memcpy(&kept, CMSG_DATA(part) + at, sizeof(int));
        }
    }
    return kept;
}

/* Returns the descriptor, or -EAGAIN for what a stranger has sent. */
static int receive_heap(unsigned *owner)
{
    struct heap_message note;
    union attachments attached;
    struct msghdr message = {.msg_iov = &(struct iovec){&note, sizeof(note)},
                             .msg_iovlen = 1,
                             .msg_control = &attached,
                             .msg_controllen = sizeof(attached)};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(receiver, &message, MSG_CMSG_CLOEXEC));
    uid_t user = (uid_t)-1;

    if (size < 0)
        return FAIL_SYSTEM("cannot receive a neighbour's heap");

    int fd = unpack(&message, &user);
    bool from_job = size == sizeof(note) && note.secret == job.secret && note.owner < job.npes;
    *owner = (unsigned)note.owner;
    if (from_job && user == getuid())
        return fd >= 0 ? fd : FAIL(EIO, "cannot receive a neighbour's heap; raise `ulimit -n`");
    if (fd >= 0)
        close(fd);
    return from_job ? FAIL(EIO, "a PE of this host runs as user %u; run all as one user", user)
                    : -EAGAIN;
}

/* This PE's heap, and then the others in the order in which they came. */
struct ring {
    struct {
        int fd;
        unsigned owner;
    } * heaps;
    unsigned count, known, sent;
};

/*
 * Passes a heap on before it takes the next, so that a PE needs no more descriptors in a larger
 * job. If too many are in flight, it takes one anyway: the others may all be waiting to send too.
 */
static int ring_step(struct ring *ring)
{
    if (ring->sent < MIN(ring->known, ring->count - 1)) {
        int err = send_heap(ring->heaps[ring->sent].fd, ring->heaps[ring->sent].owner);

        if (!err && ring->sent++)
            close(ring->heaps[ring->sent - 1].fd);
        if (err != -EAGAIN)
            return err;
        if (poll(&(struct pollfd){receiver, POLLIN, 0}, ring->known < ring->count, 1) <= 0)
            return 0;
    }

    unsigned owner = 0;
    int fd = receive_heap(&owner);
    if (fd < 0)
        return fd == -EAGAIN ? 0 : fd;
    ring->heaps[ring->known].fd = fd;
    ring->heaps[ring->known++].owner = owner;
    return heap_attach(owner, fd);
}

int neighbours_share_heaps(uint64_t next_id, unsigned count)
{
    struct ring ring = {must_allocate(count * sizeof(*ring.heaps)), count, .known = 1};
    int err = neighbours_include(next_id) == 1 ? 0 : FAIL(EIO, "a PE of this host is gone");

    ring.heaps->fd = heap.fd;
    ring.heaps->owner = job.pe;
    while (!err && (ring.known < count || ring.sent < count - 1))
        err = ring_step(&ring);
    for (unsigned i = MAX(ring.sent, 1); i < ring.known; i++)
        close(ring.heaps[i].fd);
    free(ring.heaps);
    return err;
}

/* Left alone, the kernel takes a fifth of a second to even out a crowd. */
void neighbours_spread_out(unsigned place)
{
    cpu_set_t allowed, chosen = {0};

    if (sched_getaffinity(0, sizeof(allowed), &allowed))
        return;
    place %= (unsigned)CPU_COUNT(&allowed);
    for (size_t core = 0; !CPU_COUNT(&chosen); core++) {
        if (CPU_ISSET(core, &allowed) && place-- == 0)
            CPU_SET(core, &chosen);
    }
    sched_setaffinity(0, sizeof(chosen), &chosen);
    /* A thread that was unbound gets a full mask, so that it still follows a cpuset that grows. */
    sched_setaffinity(0, sizeof(chosen), memset(&chosen, 0xff, sizeof(chosen)));
    if (sched_getaffinity(0, sizeof(chosen), &chosen) || !CPU_EQUAL(&chosen, &allowed))
        sched_setaffinity(0, sizeof(allowed), &allowed);
}
