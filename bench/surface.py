"""The rows of `bench/run surface`: every call, on inputs that nobody tuned for."""

from collections.abc import Iterator

from rows import KIB, MIB, Row, size_name

# In the order of the enums in rofi.h.
TYPES = """int8 uint8 int16 uint16 int32 uint32 int64 uint64 float double float_complex
    double_complex""".split()
OPERATIONS = """min max sum prod lor land bor band lxor bxor read cswap cswap_ne cswap_le cswap_lt
    cswap_ge cswap_gt mswap write""".split()

QUERIES = """get_id get_size get_provider last_error get_remote_addr get_local_addr ptr wait test
    flush wait_until probe has_atomics query_atomic query_fetch_atomic query_compare_atomic""".split()
COLLECTIVES = "allreduce", "broadcast", "allgather"
SMALL_SIZES = 1, 3, 13, 100, 257, 1000, 4 * KIB + 1, 16 * KIB + 1, 40000, 64 * KIB + 1
LARGE_SIZES = 256 * KIB + 3, MIB + 1, 4 * MIB + 1, 32 * MIB + 1, 256 * MIB

Cases = Iterator[tuple[str, str]]  # a row's name, and its case


def transfers(op: str) -> Cases:
    for size in SMALL_SIZES + LARGE_SIZES:
        yield f"Blocking {op}, {size_name(size)}, unaligned", f"{op} size={size} skew=1"
    for size in SMALL_SIZES:
        case = f"{op} size={size} skew=1 stream=128 slots=32"
        yield f"Streamed {op}, {size_name(size)}, unaligned", case
    for size in 24, 20000:
        yield f"Blocking {op}, {size_name(size)}, stack", f"{op} size={size} local=2"
    for size in 64 * KIB, 4 * MIB:
        yield f"Blocking {op}, {size_name(size)}, between regions", f"{op} size={size} local=1"
    yield f"Streamed {op}, 10,000 regions", f"{op} stream=10000 regions=10000"
    for threads in 2, 8:
        yield f"Streamed {op}, {threads} threads", f"{op} stream=256 threads={threads}"
    yield f"Blocking {op}, 4 threads", f"{op} threads=4"
    for size in 8, MIB:
        yield f"Blocking {op}, {size_name(size)}, target busy", f"{op} size={size} busy=1"


def signals() -> Cases:
    for size in 56, 4 * KIB, 64 * KIB, MIB, 32 * MIB:
        yield f"Put with signal, {size_name(size)}, read at once", f"signal size={size}"


def atomics() -> Cases:
    for number, name in enumerate(TYPES):
        yield f"Atomic fetch sum, {name}", f"atomic type={number}"
    for number, name in enumerate(OPERATIONS):
        if name != "sum":
            yield f"Atomic fetch {name}, uint64", f"atomic op={number}"
    vector = f"atomic type={TYPES.index('double')} count=1000"
    yield "Atomic sum, streamed", "atomic fetch=0 stream=256"
    yield "Atomic sum, 1,000 doubles", f"{vector} fetch=0"
    yield "Atomic fetch sum, 1,000 doubles", vector
    yield "Atomic fetch sum, target busy", "fetch_add busy=1"


def messages() -> Cases:
    for size in 1, 100, 1000, 4 * KIB + 1, 64 * KIB + 1, 4 * MIB + 1, 100 * MIB:
        yield f"Message, {size_name(size)}", f"message size={size}"
    for size in 8, 1000:
        yield f"Message, {size_name(size)}, streamed", f"message size={size} stream=256"
    yield "Message, 100 B, probed", "message size=100 probe=1"


def collectives() -> Cases:
    for name in COLLECTIVES:
        for size in 104, 4 * KIB + 8, 64 * KIB + 8, 16 * MIB + 8:
            yield f"{name.capitalize()}, {size_name(size)}", f"{name} size={size}"
    for size in 64, 64 * MIB:
        yield f"Allocate, {size_name(size)}", f"allocate size={size}"


def crowds(who: str, option: str = "") -> Cases:
    for name in "barrier", "allocate":
        yield f"{name.capitalize()}, {who}", f"{name}{option}"
    for name in COLLECTIVES:
        for size in 8, 100000:
            yield f"{name.capitalize()}, {size_name(size)}, {who}", f"{name} size={size}{option}"


def queries() -> Cases:
    for name in QUERIES:
        yield f"Call {name}", name
    for name in "get_remote_addr", "get_local_addr":
        yield f"Call {name}, 10,000 regions", f"{name} many=1"


def on_one_host(backend: str) -> list[Row]:
    pairs = (
        *transfers("put"),
        *transfers("get"),
        *signals(),
        *atomics(),
        *messages(),
        *collectives(),
    )
    return [
        *(Row(backend, *case) for case in pairs),
        *(Row(backend, *case, pes=5) for case in crowds("5 PEs")),
        *(Row(backend, *case, pes=5) for case in crowds("3 of 5 PEs", " members=3")),
        *(Row(backend, *case, pes=16) for case in crowds("16 PEs")),
        *(Row(backend, *case, peers=False) for case in queries()),
    ]


def on_two_hosts() -> list[Row]:
    """Two PEs on each. What involves two PEs runs between the hosts."""
    cases = (
        ("Streamed put, 8 B", "put stream=1024"),
        ("Streamed get, 8 B", "get stream=1024"),
        *(
            (f"Blocking {op}, {size_name(size)}", f"{op} size={size}")
            for op in ("put", "get")
            for size in (8, MIB)
        ),
        ("Atomic fetch sum, uint64", "fetch_add"),
        *signals(),
        *messages(),
        *crowds("4 PEs"),
        *crowds("3 of 4 PEs", " members=3"),
    )
    return [Row("mixed", *case, pes=4) for case in cases]


def surface() -> list[Row]:
    return on_one_host("shm") + on_one_host("tcp") + on_two_hosts()
