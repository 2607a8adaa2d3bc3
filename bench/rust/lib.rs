//! Makes each of the workload's calls from Rust, through the crate and the archive that it links.
//! bench/Makefile reads the names below, and points the workload's calls at them.

use core::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use rofisys::{rofi_atomic_op_t as Op, rofi_cmp_t as Cmp, rofi_datatype_t as Type};

type In = *const c_void;
type Out = *mut c_void;
type Pes = *const u64;

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[export_name = concat!("rust_", stringify!($name))]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            rofisys::$name($($argument),*)
        }
    )*};
}

forward! {
    rofi_init(providers: *const c_char, domains: *const c_char) -> c_int;
    rofi_finit() -> c_int;
    rofi_get_size() -> c_uint;
    rofi_get_id() -> c_uint;
    rofi_get_provider(pe: c_uint) -> *const c_char;
    rofi_last_error() -> *const c_char;
    rofi_alloc(size: usize, flags: c_ulong, addr: *mut Out) -> c_int;
    rofi_sub_alloc(size: usize, flags: c_ulong, addr: *mut Out, pes: Pes, npes: u64) -> c_int;
    rofi_release(addr: Out) -> c_int;
    rofi_sub_release(addr: Out, pes: Pes, npes: u64) -> c_int;
    rofi_get_remote_addr(local: In, pe: c_uint) -> Out;
    rofi_get_local_addr_from_remote_addr(remote: In, pe: c_uint) -> Out;
    rofi_ptr(addr: In, pe: c_uint) -> Out;
    rofi_put(dst: Out, src: In, size: usize, pe: c_uint, flags: c_ulong) -> c_int;
    rofi_iput(dst: Out, src: In, size: usize, pe: c_uint, flags: c_ulong) -> c_int;
    rofi_get(dst: Out, src: In, size: usize, pe: c_uint, flags: c_ulong) -> c_int;
    rofi_iget(dst: Out, src: In, size: usize, pe: c_uint, flags: c_ulong) -> c_int;
    rofi_put_signal(dst: Out, src: In, size: usize, signal: *mut u64, value: u64, op: Op,
        pe: c_uint, flags: c_ulong) -> c_int;
    rofi_wait() -> c_int;
    rofi_test() -> c_int;
    rofi_flush() -> c_int;
    rofi_wait_until(addr: In, datatype: Type, cmp: Cmp, value: In, timeout_ms: c_int) -> c_int;
    rofi_has_atomics() -> c_int;
    rofi_query_atomic(datatype: Type, op: Op) -> c_int;
    rofi_query_fetch_atomic(datatype: Type, op: Op) -> c_int;
    rofi_query_compare_atomic(datatype: Type, op: Op) -> c_int;
    rofi_atomic_op(addr: Out, value: In, count: usize, datatype: Type, op: Op, pe: c_uint) -> isize;
    rofi_atomic_fetch(addr: Out, value: In, result: Out, count: usize, datatype: Type, op: Op,
        pe: c_uint) -> isize;
    rofi_compare_atomic(addr: Out, value: In, compare: In, result: Out, count: usize,
        datatype: Type, op: Op, pe: c_uint) -> isize;
    rofi_send(pe: c_uint, buf: In, size: usize, flags: c_ulong) -> c_int;
    rofi_recv(buf: Out, size: usize, flags: c_ulong) -> c_int;
    rofi_probe(pe: *mut c_uint, size: *mut usize, timeout_ms: c_int) -> c_int;
    rofi_barrier() -> ();
    rofi_sub_barrier(pes: Pes, npes: u64) -> c_int;
    rofi_broadcast(buf: Out, size: usize, root: c_uint, pes: Pes, npes: u64) -> c_int;
    rofi_allgather(dst: Out, src: In, size: usize, pes: Pes, npes: u64) -> c_int;
    rofi_allreduce(dst: Out, src: In, count: usize, datatype: Type, op: Op, pes: Pes, npes: u64)
        -> c_int;
}
