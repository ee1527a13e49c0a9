//! Compressed chunks, and the uploads whose size they leave open.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use firn_io::sleep;
use firn_records::{Batch, BatchBuilder, Codec, Epoch, Offset};
use firn_settings::Size;
use firn_store::{Call, MemoryStore, Operation, Verdict};

use super::rig::{DOWN, FOLDER, MIB, Rig, break_call, ring_of};
use super::source::{STEP, sealed, sealed_from};
use crate::format::Chunk;
use crate::{Compression, Keys, TierError};

const VALUE_BYTES: usize = 64 << 10;

fn compressing(seed: u64) -> Rig {
    let mut rig = Rig::new(seed, VALUE_BYTES);
    rig.settings.compression = Compression::Zstd;
    rig
}

/// Its value is noise, and then zeros.
fn noisy(offset: u64, noise_bytes: usize, codec: Codec) -> Batch {
    let (mut value, mut builder) = (vec![0; VALUE_BYTES], BatchBuilder::new(codec));
    fastrand::Rng::with_seed(offset).fill(&mut value[..noise_bytes]);
    builder.push(0, None, Some(&value), &[]);
    builder.push(0, None, None, &[]);
    let mut batch = Batch::from_stored(builder.finish()).unwrap();
    batch.place(Offset(offset), Epoch(0));
    batch
}

#[test]
fn a_segment_that_shrinks_into_one_part_takes_one_put_and_keeps_its_local_size() {
    let (rig, segments) = (compressing(1), sealed(&[32], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let stored_bytes = rig.store.peek(&rig.index(&log, 0).name.log_key(FOLDER)).unwrap().len();
        assert!(stored_bytes < MIB / 10, "{stored_bytes}");
        assert_eq!(rig.store.usage(Operation::BeginUpload).requests, 0);
        assert_eq!(rig.metric("firn_offload_stored_bytes_total"), stored_bytes);
        assert_eq!(log.size_bytes(), segments[0].summary().size_bytes);

        // A first read takes what it would of a plain segment, and the cache is charged for that.
        rig.check(&log.read(Offset(0), MIB).await.unwrap(), 0);
        assert!((MIB / 2..MIB).contains(&rig.metric("firn_chunk_cache_bytes")));
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn noise_and_compressed_batches_are_stored_as_they_are() {
    // The compressed batches are all alike, so zstd would make much of them.
    let alike = |offset| {
        let mut batch = noisy(0, 8 << 10, Codec::Lz4);
        batch.place(Offset(offset), Epoch(0));
        batch
    };
    let noise = |offset| noisy(offset, VALUE_BYTES, Codec::None);
    for (_, segments) in [sealed_from(&[8], VALUE_BYTES, alike), sealed_from(&[8], VALUE_BYTES, noise)] {
        let rig = compressing(1);
        rig.run(async {
            let log = rig.open().await;
            log.offload(&segments).await.unwrap();
            let chunks = rig.index(&log, 0).chunks;
            assert!(chunks.iter().all(|chunk| (chunk.codec, chunk.stored_bytes) == (0, chunk.plain_bytes)));
            assert_eq!(log.read(Offset(0), MIB).await.unwrap().batches.len(), 8);
        });
    }
}

#[test]
fn parts_are_full_and_go_in_parallel_within_the_upload_memory() {
    // Chunks that do not shrink lie between those that do.
    let batch = |offset: u64| {
        noisy(offset, if (offset / 16).is_multiple_of(3) { VALUE_BYTES } else { VALUE_BYTES / 2 }, Codec::None)
    };
    let segments = sealed_from(&[300, 130], VALUE_BYTES, batch).1;
    let mut rig = compressing(1);
    // This store refuses a part under 5 MiB, and the shard's memory holds two.
    (rig.store, rig.settings.part_bytes, rig.settings.zstd_level) = (MemoryStore::new(), Size(5 << 20), 1);
    rig.keys = Some(Keys::new(ring_of("a")));
    let counts: Arc<[AtomicU64; 2]> = Arc::default();
    let shared = counts.clone();
    rig.store.set_hook(move |call: Call| {
        let counts = shared.clone();
        async move {
            if call.operation == Operation::PutPart {
                let [under_way, most] = &*counts;
                most.fetch_max(under_way.fetch_add(1, Relaxed) + 1, Relaxed);
                sleep(Duration::from_secs(60)).await;
                under_way.fetch_sub(1, Relaxed);
            }
            Verdict::Proceed
        }
    });
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        assert_eq!(rig.store.usage(Operation::PutPart).requests, 3 + 2);
        // The last part of a segment may be small enough to fit beside two others.
        assert!((2..=3).contains(&counts[1].load(Relaxed)));
        let chunks = rig.index(&log, 0).chunks;
        assert!([0, 1].iter().all(|codec| chunks.iter().any(|chunk| chunk.codec == *codec)));
        let mut offset = 0;
        while offset < 430 * STEP {
            for found in log.read(Offset(offset), MIB).await.unwrap().batches {
                assert!(found.base_offset().0 == offset && found.body() == batch(offset).body(), "at {offset}");
                offset += STEP;
            }
        }
    });
}

#[test]
fn a_failure_of_any_call_of_a_compressed_upload_leaves_no_upload_behind() {
    let segments = sealed_from(&[20], VALUE_BYTES, |offset| noisy(offset, VALUE_BYTES / 2, Codec::None)).1;
    for place in 0.. {
        let rig = compressing(place);
        break_call(&rig, place, DOWN, false);
        let outcome = rig.run(async { rig.open().await.offload(&segments).await });
        if outcome.is_ok() {
            return assert!(rig.store.usage(Operation::PutPart).requests > 1 && place > 8, "{place}");
        }
        assert!(matches!(outcome, Err(TierError::Unavailable(_))), "{outcome:?}");
        rig.run(async { rig.open().await.tidy().await }).unwrap();
        assert_eq!((rig.store.keys(), rig.store.unfinished_uploads()), (vec![format!("{FOLDER}/head")], vec![]));
    }
}

#[test]
fn a_chunk_must_decompress_to_the_size_in_its_index() {
    let (rig, segments) = (compressing(1), sealed(&[4], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let mut index = rig.index(&log, 0);
        let chunk = index.chunks[0];
        let stored = rig.store.peek(&index.name.log_key(FOLDER)).unwrap().slice(chunk.position as usize..);
        assert_eq!(chunk.open(stored.clone(), None).unwrap().frames.len(), 4);
        for plain_bytes in [0, chunk.plain_bytes - 1, chunk.plain_bytes + 1] {
            let error = Chunk { plain_bytes, ..chunk }.open(stored.clone(), None).unwrap_err();
            assert!(error.contains("decompression"), "{error}");
        }
        assert!(Chunk { codec: 2, ..chunk }.open(stored, None).unwrap_err().contains("a newer firn"));

        index.chunks[0].plain_bytes = u32::MAX;
        rig.store.insert(&index.name.index_key(FOLDER), index.encode(log.id));
        let read = log.read(Offset(0), MIB).await;
        assert!(matches!(read, Err(TierError::Damaged(text)) if text.contains("larger than the segment")));
    });
}
