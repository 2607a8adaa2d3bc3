/* Loading libfabric, and choosing among what it offers. */
#pragma once

#include "core/socket.h"

#include <rdma/fabric.h>

/* The calls that are not inline. Valid once provider_choose() has succeeded. */
extern struct libfabric {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} libfabric;

/* The best way to use the provider that users call @name. Free it with libfabric.freeinfo(). */
int provider_choose(struct fi_info **chosen, const char *name, bool one_host);

/* An address at which other hosts can reach this one, on the same interface if it has one. */
void provider_ip(const struct fi_info *info, union ip_address *ip);
