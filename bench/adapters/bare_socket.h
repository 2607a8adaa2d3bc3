/* The tcp floor. A system call dwarfs a function call, so nothing here is inline. */
#ifndef BARE_SOCKET_H
#define BARE_SOCKET_H

typedef void *place; /* an address in the other process */
#define MOST_REGIONS 1

void put(place dst, const void *src, size_t size, unsigned pe);
void get(void *dst, place src, size_t size, unsigned pe);
void complete(place within, unsigned pe);
void put_blocking(place dst, const void *src, size_t size, unsigned pe);
void get_blocking(void *dst, place src, size_t size, unsigned pe);
uint64_t fetch_add(place word, uint64_t value, unsigned pe);
void notify(place word, uint64_t value, unsigned pe);
void put_signal(place dst, const void *src, size_t size, place word, uint64_t value, unsigned pe);
void await(const uint64_t *word, uint64_t value);

#endif
