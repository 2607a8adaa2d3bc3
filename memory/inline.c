#include "memory/inline.h"

#include <sys/mman.h>

const unsigned long long never_searched = ~0ULL;
struct rofi_tables rofi_tables_v1 = {.libraries_loaded = &never_searched};

_Static_assert(PAGE_SHIFT == 12 && HUGE_SHIFT == 21, "rofi.h spells these out");

static size_t table_bytes(void)
{
    return (heap.size >> HUGE_SHIFT) * sizeof(uint32_t) +
           (heap.size >> PAGE_SHIFT) * sizeof(uint16_t);
}

void inline_tables_open(void)
{
    uint32_t *tables = map_sparse(table_bytes());

    if (!tables)
        return;
    rofi_tables_v1.huge_page_bytes = tables;
    rofi_tables_v1.page_bytes = (uint16_t *)(tables + (heap.size >> HUGE_SHIFT));
    rofi_tables_v1.heap_of = heap.of;
    rofi_tables_v1.heap = (uintptr_t)heap.base;
    rofi_tables_v1.heap_size = heap.size;
    rofi_tables_v1.npes = job.npes;
    rofi_tables_v1.all_mapped = !job.networked;
}

void inline_tables_close(void)
{
    if (rofi_tables_v1.heap_size)
        munmap(rofi_tables_v1.huge_page_bytes, table_bytes());
    rofi_tables_v1.heap_size = rofi_tables_v1.npes = rofi_tables_v1.all_mapped = 0;
}

/*
 * A whole page's entry is all ones. Entries may be written byte by byte, since no mix of zeros and
 * an entry's bytes is more than the entry.
 */
static void set_entries(void *table, size_t entry_size, unsigned shift, size_t offset, size_t size,
                        bool live)
{
    char *first = (char *)table + (offset >> shift) * entry_size;
    size_t whole = size >> shift, rest = size - (whole << shift);

    memset(first, live ? 0xff : 0, whole * entry_size);
    if (rest)
        memcpy(first + whole * entry_size, &(size_t){live ? rest : 0}, entry_size);
}

void inline_tables_update(const struct region *region, bool live)
{
    const struct rofi_tables *tables = &rofi_tables_v1;
    /* Whole words only, so that an aligned word which starts inside also ends inside. */
    size_t size = region->common_size & ~(size_t)7;

    if (!tables->heap_size || region->device)
        return;
    if (region_is_huge(region))
        set_entries(tables->huge_page_bytes, sizeof(uint32_t), HUGE_SHIFT, region->offset, size,
                    live);
    else
        set_entries(tables->page_bytes, sizeof(uint16_t), PAGE_SHIFT, region->offset, size, live);
}
