/*
 * Preloaded under qemu-user, which answers MADV_REMOVE with success and does nothing. This does
 * what the kernel would: it punches a hole in the file behind the PE's heap.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static int heap_file = -1;
static char *heap_start;

/* A PE maps its own heap before any other. */
void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (flags & MAP_SHARED && flags & MAP_FIXED && !heap_start) {
        heap_file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        heap_start = at;
    }
    return NEXT(mmap)(at, size, protection, flags, fd, offset);
}

int madvise(void *start, size_t size, int advice)
{
    if (advice != MADV_REMOVE)
        return NEXT(madvise)(start, size, advice);
    return fallocate(heap_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                     (char *)start - heap_start, (off_t)size);
}
