//! The record batches that every benchmark works on.

use bytes::Bytes;
use firn_records::{BatchBuilder, Codec};

/// The node's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What the workloads `small`, `steady` and `bulk` send in one request, by name.
pub fn batches() -> [(&'static str, Bytes); 3] {
    [("1x100B", batch(1, 100)), ("1x1KiB", batch(1, 1024)), ("250x1KiB", batch(250, 1024))]
}

fn batch(records: usize, value_bytes: usize) -> Bytes {
    let (mut builder, mut value) = (BatchBuilder::new(Codec::None), vec![0; value_bytes]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..records {
        random.fill(&mut value);
        builder.push(1, None, Some(&value), &[]);
    }
    builder.finish()
}
