"""The rows that `make bench` times, each with its goal."""

from dataclasses import dataclass

KIB, MIB = 1 << 10, 1 << 20
HUGE = 32 * MIB
SLOW_STREAM = 8 * MIB  # Several times what the longest link holds.


@dataclass(frozen=True)
class Goal:
    """At most one field is set. A row is also met within 15% of its floor."""

    text: str
    speedup: float | None = None  # over the fastest peer
    limit: float | None = None  # on the figure, or on its ratio to the row named by `of`
    of: str | None = None
    share: float | None = None  # of the floor's speed


@dataclass(frozen=True)
class Row:
    backend: str
    name: str
    case: str  # an argument of the workload, or the arguments of another program
    goal: Goal | None = None
    pes: int = 2
    floor: bool = False
    floor_case: str = ""  # where the floor runs another case
    peer_case: str = ""  # where the peers do
    strict: bool = False  # A figure well under the floor did not do the job, and is discarded.
    program: str = "workload"  # or "launch", or an example's name
    unit: str = "s"  # or "bytes" or "core"; those are measured in the first round only
    peers: bool = True
    link: str = ""  # settings for the link between two hosts of tests/beds/hosts

    @property
    def threaded(self) -> bool:
        return " threads=" in self.case


def faster(speedup: float) -> Goal:
    return Goal(f"{speedup:g}×", speedup=speedup)


def level(percent: int = 15) -> Goal:
    return Goal(f"within {percent}%", speedup=1 / (1 + percent / 100))


def size_name(size: int) -> str:
    for unit, name in (MIB, "MiB"), (KIB, "KiB"):
        if size >= unit and size % unit <= 8:
            return f"{size // unit} {name}" + (f" + {size % unit}" if size % unit else "")
    return f"{size:,} B"


FLOOR = Goal("floor")
NO_GOAL = Goal("")
NOT_BEHIND = Goal("not behind", speedup=1)
PING_PONG = "Put ping-pong, one way"


def shared_memory() -> list[Row]:
    def row(name: str, case: str, goal: Goal, strict: bool = False) -> Row:
        return Row("shm", name, case, goal, floor=True, strict=strict)

    ops = "put", "get"
    return [
        *(row(f"8 B {op}, streamed", f"{op} stream=1024", faster(8)) for op in ops),
        row("8 B blocking put", "put", faster(6), strict=True),
        row("8 B blocking get", "get", faster(12)),
        row("Fetch-add, then wait", "fetch_add", faster(6), strict=True),
        row(PING_PONG, "ping_pong", FLOOR),
        row("Barrier", "barrier", faster(2)),
        Row("shm", "Barrier, 8 PEs on 2 cores", "barrier", faster(2), pes=8),
        row("4 KiB put, streamed", "put size=4096 stream=1024 slots=2", faster(1.4)),
        *(row(f"1 MiB {op}", f"{op} size={MIB}", FLOOR) for op in ops),
        *(
            row(f"32 MiB {op}, target busy", f"{op} size={HUGE} local=1 busy=1", FLOOR)
            for op in ops
        ),
        *(
            Row(
                "shm",
                f"32 MiB {op}, target waiting",
                f"{op} size={HUGE} local=1",
                faster(1.5),
                floor=True,
                floor_case=f"halves size={HUGE}",
            )
            for op in ops
        ),
        Row("shm", "Allocate 1 MiB, touch, release", "allocate", faster(10)),
        Row("shm", "Launch, init, finish, 4 PEs", "", faster(10), pes=4, program="launch"),
        *runtime_support("shm", small=faster(2)),
        Row(
            "shm",
            "Memory that init adds, per PE",
            "resident own=1",
            under(2 * MIB, "2 MiB"),
            pes=8,
            unit="bytes",
        ),
        cpu("shm", "CPU while 2 s in a barrier", "cpu", 5),
    ]


def tcp() -> list[Row]:
    def row(name: str, case: str, goal: Goal, strict: bool = True) -> Row:
        return Row("tcp", name, case, goal, floor=True, strict=strict)

    return [
        row("8 B put, streamed", "put stream=1024", faster(2), strict=False),
        row("8 B get, streamed", "get stream=1024", faster(50), strict=False),
        row("4 KiB put, streamed", "put size=4096 stream=1024 slots=256", faster(3), strict=False),
        *(each for size in (264, 4 * KIB, 64 * KIB) for each in reused_source(size)),
        row(PING_PONG, "ping_pong", level()),
        row("8 B blocking put", "put", level()),
        row("8 B blocking get", "get", level()),
        row("Fetch-add, then wait", "fetch_add", level()),
        row("Barrier", "barrier", level(20)),
        row("1 MiB put", f"put size={MIB}", NOT_BEHIND, strict=False),
        Row(
            "tcp",
            "Ping-pong on plain memory",
            "ping_pong plain=1",
            Goal("under 10× polled", limit=10, of=PING_PONG),
        ),
        Row("tcp", "Last put of a burst arrives", "burst", under(1e-3, "1 ms")),
        *runtime_support("tcp", small=NOT_BEHIND),
        Row(
            "tcp",
            "Resident memory per PE, 4 PEs",
            "resident",
            under(32 * MIB, "32 MiB"),
            pes=4,
            unit="bytes",
        ),
        cpu("tcp", "CPU while 2 s in a barrier", "cpu", 5),
        cpu("tcp", "CPU while idle, 4 PEs", "cpu idle=1", 1, pes=4),
    ]


def reused_source(size: int) -> list[Row]:
    plain, case = f"{size_name(size)} put from one buffer", f"put_from_one_buffer size={size}"
    goal = Goal("within 20% of plain", limit=1.2, of=plain)
    return [
        Row("tcp", plain, f"{case} reuse=0", NO_GOAL, peers=False),
        Row("tcp", f"{plain}, ROFI_REUSE", f"{case} reuse=1", goal, peers=False),
    ]


def slow_link() -> list[Row]:
    """Sizes just past a power of two are where a protocol changes, and may start to wait."""
    streams = [
        *(("put", "put", size) for size in (4 * KIB, 128 * KIB + 8, MIB)),
        *(("get", "get", size) for size in (4 * KIB, 32 * KIB + 8)),
        *(
            ("get after an 8 B put", "put_then_get", size)
            for size in (4 * KIB, 32 * KIB + 8, 128 * KIB + 8)
        ),
    ]
    return [
        Row(
            "slow",
            f"{size_name(size)} {name}, {rtt:g} ms round trip",
            f"{case} size={size} stream={SLOW_STREAM // size}",
            Goal("70% of floor", share=0.7),
            floor=True,
            peers=False,
            link=f"rate=1000 rtt={rtt:g}",
        )
        for rtt in (0.1, 2, 10)
        for name, case, size in streams
    ]


def under(limit: float, text: str) -> Goal:
    return Goal(f"under {text}", limit=limit)


def cpu(backend: str, name: str, case: str, percent: int, pes: int = 2) -> Row:
    goal = under(percent / 100, f"{percent}%")
    return Row(backend, name, case, goal, pes=pes, unit="core", peers=False)


def runtime_support(backend: str, small: Goal) -> list[Row]:
    """Signals, messages, collectives, and the examples beside their MPI versions."""
    calls = {c: c for c in ("allreduce", "broadcast", "allgather")} | {
        "message ping-pong": "message"
    }
    return [
        Row(
            backend,
            "8 B put with signal, one way",
            "signal",
            Goal("one trip", limit=1.15, of=PING_PONG),
            floor=True,
            strict=backend == "tcp",
        ),
        *(
            Row(backend, f"8 B {name}", case, small, floor=True, strict=backend == "tcp")
            for name, case in calls.items()
        ),
        *(
            Row(backend, f"1 MiB {name}", f"{case} size={MIB}", NOT_BEHIND)
            for name, case in calls.items()
        ),
        Row(backend, "Work stealing", "", NOT_BEHIND, program="steal"),
        Row(backend, "Sparse product", "", NOT_BEHIND, program="spmv"),
    ]


def whole_programs(backend: str, pes: int = 2) -> list[Row]:
    """Plain calls beside the peers' plain calls, beside hand aggregation, and from threads."""
    plain, by_hand = (NOT_BEHIND, NO_GOAL) if backend == "shm" else (faster(10), NOT_BEHIND)
    programs = {"Histogram": "histogram", "Index-gather": "index_gather"}
    one = "Histogram, 1 thread"
    no_slower = NO_GOAL if backend == "shm" else Goal("not behind 1 thread", limit=1, of=one)
    return [
        *(Row(backend, name, case, plain, pes) for name, case in programs.items()),
        *(
            Row(backend, f"{name}, peers aggregate", c, by_hand, pes, peer_case=f"{c}_aggregated")
            for name, c in programs.items()
        ),
        *(
            Row(backend, f"{name}, after computing", f"{c} compute_ms=2", NO_GOAL, pes, peers=False)
            for name, c in programs.items()
        ),
        Row(backend, one, "histogram threads=1", NO_GOAL, pes, peers=False),
        Row(backend, "Histogram, 4 threads", "histogram threads=4", no_slower, pes, peers=False),
    ]


def targets() -> list[Row]:
    one_host = shared_memory() + whole_programs("shm") + tcp() + whole_programs("tcp")
    return one_host + whole_programs("mixed", pes=4) + slow_link()
