//! In a process of its own, as the allocator's options are the process's.

use libmimalloc_sys::{mi_collect, mi_free, mi_malloc};

const SIZE_BYTES: usize = 16 << 20;

fn resident_bytes() -> usize {
    let rollup = std::fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let line = rollup.lines().find_map(|line| line.strip_prefix("Rss:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

fn bytes_returned_of_a_freed_block() -> usize {
    // SAFETY: the block is written within its size, and not used once it is freed.
    unsafe {
        let block = mi_malloc(SIZE_BYTES);
        assert!(!block.is_null());
        block.cast::<u8>().write_bytes(1, SIZE_BYTES);
        let before = resident_bytes();
        mi_free(block);
        mi_collect(true);
        before.saturating_sub(resident_bytes())
    }
}

#[test]
fn freed_memory_is_kept_once_that_is_asked_for() {
    assert!(bytes_returned_of_a_freed_block() > SIZE_BYTES / 2);
    firn_io::host::keep_freed_memory();
    assert!(bytes_returned_of_a_freed_block() < SIZE_BYTES / 2);
}
