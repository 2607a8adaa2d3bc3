# Builds the contestants into $(OUT) against the copy of rofi installed in $(OUT)/prefix.
# bench/run calls this from the top of the tree.
CFLAGS ?= -O2 -g
pkg_config = $(shell PKG_CONFIG_PATH='$(OUT)/prefix/lib/pkgconfig' pkg-config $(1) rofi)
HEADERS := rofi.h bench/Makefile $(wildcard bench/*/*.h examples/*.h examples/*/*.h)
LINK = @mkdir -p $(@D) && $(COMPILER) -std=gnu11 -D_GNU_SOURCE -pthread -rdynamic -Wall -Wextra \
	$(CFLAGS) $(call pkg_config,--cflags) $(addprefix -DADAPTER=,$(ADAPTER:%='"%.h"')) \
	$(filter %.c,$^) $(LIBRARIES) -ldl -lm -o $@

COMPILER = $(CC)
$(OUT)/rofi/%: LIBRARIES = $(call pkg_config,--libs)
$(OUT)/openmpi/%: COMPILER = mpicc.openmpi
$(OUT)/mpich/%: COMPILER = mpicc.mpich
$(OUT)/openshmem/%: COMPILER = oshcc

cases = $(patsubst %,bench/workload/%.c,main timing transfers trips barriers $(1))

# $(call contestant,NAME,ADAPTER,FURTHER CASES,FURTHER SOURCES)
define contestant
$(OUT)/$(1)/workload: ADAPTER = $(2)
$(OUT)/$(1)/workload: bench/adapters/$(2).c $(call cases,$(3)) $(4) $(HEADERS)
	$$(LINK)
endef

$(eval $(call contestant,rofi,on_rofi,messages allocation atomics queries))
$(eval $(call contestant,openmpi,on_mpi,messages allocation atomics))
$(eval $(call contestant,mpich,on_mpi,messages allocation atomics))
$(eval $(call contestant,openshmem,on_shmem,atomics))
$(eval $(call contestant,memory,bare_memory,messages,bench/adapters/bare.c))
$(eval $(call contestant,socket,bare_socket,messages,bench/adapters/bare.c))

.SECONDEXPANSION:
$(OUT)/rofi/%: examples/%.c $$(wildcard examples/$$*/*.c) $(HEADERS)
	$(LINK)

MPI_VERSION := bench/mpi/%.c $$(wildcard examples/$$*/problem.c) $(HEADERS)
$(OUT)/openmpi/%: $(MPI_VERSION)
	$(LINK)
$(OUT)/mpich/%: $(MPI_VERSION)
	$(LINK)
