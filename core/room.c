#include "core/room.h"

#define KEPT_FOR_PIPES (256 * MIB)

struct hole {
    size_t start, end;
};

static struct {
    struct lock lock;   /* allocations, releases and pipes run on any thread */
    struct hole *holes; /* sorted and never adjacent; the last is the gap below the chunks */
    size_t count, capacity;
    size_t bottom; /* where regions begin */
} room;

void room_start(void)
{
    size_t ledger = (heap.size >> PAGE_SHIFT) * sizeof(struct ledger_entry);

    room.bottom = align_up(CONTROL_SIZE + ledger, heap.page);
    room.holes = must_allocate(sizeof(*room.holes));
    room.holes[0] = (struct hole){room.bottom, heap.size};
    room.count = room.capacity = 1;
}

void room_stop(void)
{
    free(room.holes);
    memset(&room, 0, sizeof(room));
}

static void insert_hole(size_t index, size_t start, size_t end)
{
    if (room.count == room.capacity) {
        struct hole *more = must_allocate(2 * room.capacity * sizeof(*more));

        memcpy(more, room.holes, room.count * sizeof(*more));
        free(room.holes);
        room.holes = more;
        room.capacity *= 2;
    }
    memmove(room.holes + index + 1, room.holes + index, (room.count - index) * sizeof(struct hole));
    room.holes[index] = (struct hole){start, end};
    room.count++;
}

static void remove_hole(size_t index)
{
    room.count--;
    memmove(room.holes + index, room.holes + index + 1, (room.count - index) * sizeof(struct hole));
}

/* The first hole that ends at or above @offset, or else the last. */
static size_t hole_reaching(size_t offset)
{
    size_t low = 0, high = room.count - 1;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (room.holes[middle].end < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t room_take(size_t size, size_t alignment, size_t floor)
{
    size_t found = NO_ROOM, ceiling = heap.size - MIN(heap.size / 8, KEPT_FOR_PIPES);

    lock_take(&room.lock);
    for (size_t i = hole_reaching(floor); i < room.count && found == NO_ROOM; i++) {
        struct hole hole = room.holes[i];
        size_t start = align_up(MAX(hole.start, floor), alignment);

        if (!fits(start, size, MIN(hole.end, ceiling)))
            continue;
        found = start;
        room.holes[i].start = start + size;
        if (start + size == hole.end && i < room.count - 1)
            remove_hole(i);
        if (start > hole.start)
            insert_hole(i, hole.start, start);
    }
    lock_drop(&room.lock);
    return found;
}

void room_give_back(size_t offset, size_t size)
{
    lock_take(&room.lock);
    size_t above = hole_reaching(offset + 1), end = offset + size;

    if (above > 0 && room.holes[above - 1].end == offset) {
        offset = room.holes[--above].start;
        remove_hole(above);
    }
    if (room.holes[above].start == end)
        room.holes[above].start = offset;
    else
        insert_hole(above, offset, end);
    lock_drop(&room.lock);
}

size_t room_first_taken(void)
{
    if (room.count && room.holes[0].start > room.bottom)
        return room.bottom;
    return room.count > 1 ? room.holes[0].end : NO_ROOM;
}

size_t room_take_top(size_t size)
{
    lock_take(&room.lock);
    struct hole *gap = &room.holes[room.count - 1];
    size_t found = fits(gap->start, size, gap->end) ? gap->end -= size : NO_ROOM;
    lock_drop(&room.lock);
    return found;
}

size_t room_above_regions(void)
{
    lock_take(&room.lock);
    size_t size = heap.size - room.holes[room.count - 1].start;
    lock_drop(&room.lock);
    return size;
}
