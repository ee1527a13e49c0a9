//! The disk cache, on the simulated disk, under a memory cache that is smaller than what is read.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use firn_io::{ShardId, now, sleep};
use firn_records::Offset;
use firn_settings::Size;

use super::prefetch::{NEAR, mib};
use super::rig::{DIRECTORY, FOLDER, ID, MIB, Rig, ring_of};
use super::source::sealed;
use crate::{Compression, Keys, RemoteLog, TierError, remove_disk_caches};

const FILE: &str = "/data/disk-cache/shard-0.chunks";
const MINUTE: Duration = Duration::from_secs(60);

fn rig(segment_count: u64, segment_mib: u64, memory_mib: usize, disk_bytes: usize) -> Rig {
    let mut rig = super::prefetch::rig(segment_count, segment_mib, memory_mib);
    rig.settings.disk_cache_bytes = Size(disk_bytes as i64);
    rig
}

/// The requests that a read costs, once its prefetch and writes are over.
async fn gets(rig: &Rig, log: &Rc<RemoteLog>, offsets: Range<u64>) -> u64 {
    rig.store.reset_usage();
    rig.consume(log, offsets).await;
    sleep(Duration::from_secs(6)).await;
    rig.store.total_usage().requests
}

fn metric(rig: &Rig, name: &str) -> usize {
    rig.metric(&format!("firn_disk_cache_{name}"))
}

fn file_bytes(rig: &Rig) -> Option<usize> {
    let disk = rig.machine.faults();
    disk.files().contains(&FILE.into()).then(|| disk.edit(FILE.as_ref(), |bytes| bytes.len()))
}

#[test]
fn a_repeated_read_costs_no_get_and_is_not_counted_as_from_the_bucket() {
    let rig = rig(16, 4, 8, 64 * MIB);
    // Faster than the disk, so that prefetch has to wait for the queue.
    rig.set_distance(Duration::ZERO);
    rig.run(async {
        let log = rig.open().await;
        assert!(gets(&rig, &log, mib(0..40)).await > 0);
        let misses = metric(&rig, "misses_total");
        assert!(misses >= 170 && metric(&rig, "bytes") > 40 * MIB);
        assert_eq!([metric(&rig, "hits_total"), metric(&rig, "skipped_total")], [0, 0]);

        assert_eq!(gets(&rig, &log, mib(0..40)).await, 0);
        assert!(metric(&rig, "hits_total") >= 170);
        assert_eq!(metric(&rig, "misses_total"), misses);
        let read = log.read(Offset(0), 1).await.unwrap();
        assert!(read.disk_bytes > 0 && read.bucket_bytes + read.cached_bytes == 0);
        let read = log.read(Offset(0), 1).await.unwrap();
        assert!(read.cached_bytes > 0 && read.bucket_bytes + read.disk_bytes == 0);
    });
}

#[test]
fn a_cache_smaller_than_a_segment_or_a_chunk_serves_what_fits_and_wedges_nobody() {
    for disk_bytes in [1, 4 << 10, 100 << 10, 300 << 10, 3 * MIB] {
        let rig = rig(1, 8, 1, disk_bytes);
        rig.run(async {
            let log = rig.open().await;
            gets(&rig, &log, mib(0..8)).await;
            assert_eq!(gets(&rig, &log, mib(6..8)).await == 0, disk_bytes == 3 * MIB);
            assert!(file_bytes(&rig).unwrap_or(0) <= disk_bytes);
            assert_eq!([metric(&rig, "damaged_total"), metric(&rig, "errors_total")], [0, 0]);
        });
    }
}

#[test]
fn a_reader_waits_neither_for_eviction_nor_for_writes() {
    let time = |disk_bytes| {
        let mut rig = rig(4, 8, 8, disk_bytes);
        rig.settings.prefetch_max_bytes = Size(0);
        rig.run(async {
            let log = rig.open().await;
            gets(&rig, &log, mib(0..8)).await;
            // The cache is full, and no write that eviction makes room for will end.
            rig.machine.faults().set_hung(true);
            let start = now();
            for offset in mib(8..32).step_by(8) {
                rig.check(&log.read(Offset(offset), 1).await.unwrap(), offset);
                assert!(log.tier.cache.used_bytes() + log.tier.disk_cache.memory_bytes() <= 8 * MIB);
            }
            assert_eq!(metric(&rig, "skipped_total") > 0, disk_bytes > 0);
            start.elapsed()
        })
    };
    assert_eq!(time(4 * MIB), time(0));
}

#[test]
fn a_long_scan_leaves_what_was_read_twice() {
    // The second read is served from the disk in one case and from memory in the other.
    for (memory_mib, hot_mib) in [(4, 8), (16, 1)] {
        let rig = rig(24, 4, memory_mib, 16 * MIB);
        rig.run(async {
            let log = rig.open().await;
            for offsets in [mib(0..hot_mib), mib(0..hot_mib), mib(24..96)] {
                gets(&rig, &log, offsets).await;
            }
            assert_eq!(gets(&rig, &log, mib(0..hot_mib)).await, 0);
            assert!(file_bytes(&rig).unwrap() <= 16 * MIB);
        });
    }
}

#[test]
fn what_is_wanted_now_replaces_what_was_protected() {
    let rig = rig(12, 4, 2, 16 * MIB);
    rig.run(async {
        let log = rig.open().await;
        for offsets in [mib(0..12), mib(0..12), mib(40..48), mib(40..48), mib(40..48)] {
            gets(&rig, &log, offsets).await;
        }
        assert_eq!(gets(&rig, &log, mib(40..48)).await, 0);
    });
}

#[test]
fn a_damaged_or_missing_copy_is_counted_and_downloaded_again() {
    let flip_a_chunk: fn(&mut Vec<u8>) = |bytes| bytes[100 << 10] ^= 1;
    let flip_an_index: fn(&mut Vec<u8>) = |bytes| bytes[40] ^= 1;
    for (damage, count) in [(flip_a_chunk, 1), (flip_an_index, 1), (Vec::clear, 34)] {
        let rig = rig(2, 4, 1, 16 * MIB);
        rig.run(async {
            let log = rig.open().await;
            gets(&rig, &log, mib(0..8)).await;
            rig.machine.faults().edit(FILE.as_ref(), damage);
            assert_eq!(gets(&rig, &log, mib(0..8)).await, count);
            assert_eq!(gets(&rig, &log, mib(0..8)).await, 0);
            assert_eq!(metric(&rig, "damaged_total"), count as usize);
        });
    }
}

#[test]
fn copies_stay_compressed_and_encrypted_and_need_their_key() {
    let (keys, segments) = (Keys::new(ring_of("a")), sealed(&[32, 32], 64 << 10).1);
    let mut rig = Rig { keys: Some(keys.clone()), cache_bytes: 2 * MIB, ..Rig::new(1, 64 << 10) };
    (rig.settings.compression, rig.settings.disk_cache_bytes) = (Compression::Zstd, Size(16 << 20));
    rig.set_distance(NEAR);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        assert!(gets(&rig, &log, mib(0..4)).await > 0);
        assert_eq!(gets(&rig, &log, mib(0..4)).await, 0);
        assert!(metric(&rig, "hits_total") >= 8);

        let file = rig.machine.faults().edit(FILE.as_ref(), |bytes| bytes.to_vec());
        let find = |wanted: &[u8]| file.windows(wanted.len()).position(|window| window == wanted);
        assert!(file.len() < MIB / 4 && find(&2u64.to_le_bytes().repeat(8)).is_none());
        let mut places = Vec::new();
        for index in [0, 1].map(|place| rig.index(&log, place)) {
            let object = rig.store.peek(&index.name.log_key(FOLDER)).unwrap();
            for chunk in &index.chunks {
                assert_eq!((chunk.codec, chunk.key), (1, 1));
                let stored = &object[chunk.position as usize..chunk.positions().end as usize];
                places.push(find(stored).expect("the copy is the bucket's bytes"));
            }
        }

        // A missing key is no damage, so the copies outlast it.
        keys.replace(ring_of("b"));
        let read = log.read(Offset(0), MIB).await;
        assert!(matches!(read, Err(TierError::Unavailable(text)) if text.contains("the key \"a\"")));
        keys.replace(ring_of("ab"));
        assert_eq!((gets(&rig, &log, mib(0..4)).await, metric(&rig, "damaged_total")), (0, 0));

        rig.machine.faults().edit(FILE.as_ref(), |bytes| bytes[places[0]] ^= 1);
        assert_eq!((gets(&rig, &log, mib(0..4)).await, metric(&rig, "damaged_total")), (1, 1));
        assert_eq!(gets(&rig, &log, mib(0..4)).await, 0);
    });
}

#[test]
fn a_full_failing_or_hung_disk_turns_caching_off_for_a_while() {
    for fault in ["full", "failing", "hung"] {
        let rig = rig(4, 4, 4, 32 * MIB);
        rig.run(async {
            let (log, disk) = (rig.open().await, rig.machine.faults());
            gets(&rig, &log, mib(0..8)).await;
            match fault {
                "full" => disk.set_capacity(10 << 20),
                "failing" => disk.fail_in(2),
                _ => disk.set_hung(true),
            }
            gets(&rig, &log, mib(0..16)).await;
            disk.set_capacity(1 << 40);
            disk.set_hung(false);
            assert!(gets(&rig, &log, mib(0..8)).await > 0);
            assert_eq!((file_bytes(&rig), metric(&rig, "bytes"), metric(&rig, "errors_total")), (None, 0, 1));

            sleep(MINUTE).await;
            gets(&rig, &log, mib(0..16)).await;
            assert_eq!(gets(&rig, &log, mib(0..16)).await, 0, "{fault}");
            assert_eq!(metric(&rig, "damaged_total"), 0);
        });
    }
}

#[test]
fn its_space_is_freed_on_request_in_the_middle_of_a_read() {
    let rig = rig(4, 4, 4, 32 * MIB);
    rig.run(async {
        let log = rig.open().await;
        gets(&rig, &log, mib(0..16)).await;
        let free = async {
            sleep(NEAR / 4).await;
            assert!(log.tier.free_disk_cache() > 16 << 20);
        };
        assert!(futures_util::future::join(gets(&rig, &log, mib(0..16)), free).await.0 > 0);
        assert_eq!((file_bytes(&rig), log.tier.free_disk_cache()), (None, 0));
        assert_eq!([metric(&rig, "damaged_total"), metric(&rig, "errors_total")], [0, 0]);
        sleep(MINUTE).await;
        gets(&rig, &log, mib(0..16)).await;
        assert_eq!(gets(&rig, &log, mib(0..16)).await, 0);
    });
}

#[test]
fn the_ledger_is_bounded_by_memory_however_large_the_disk() {
    let mut rig = Rig { cache_bytes: 256 << 10, ..Rig::new(1, 8) };
    rig.settings.disk_cache_bytes = Size(1 << 40);
    rig.set_distance(NEAR);
    rig.run(async {
        let log = super::source::plant(&rig, 4, 200).await;
        gets(&rig, &log, 0..log.offsets().unwrap().end.0).await;
        assert!((60 << 10..=64 << 10).contains(&log.tier.disk_cache.memory_bytes()));
        assert!(file_bytes(&rig).unwrap() < MIB);
        assert!(rig.metric("firn_chunk_cache_capacity_bytes") <= 128 << 10);
    });
}

#[test]
fn copies_go_with_their_segments_or_their_log_and_serve_no_other() {
    let rig = rig(4, 4, 4, 32 * MIB);
    rig.run(async {
        let log = rig.open().await;
        let tier = log.tier.clone();
        gets(&rig, &log, mib(0..16)).await;
        let mut state = crate::format::State::clone(&log.state());
        Rc::make_mut(&mut state.head).links.drain(..2);
        log.save(state).await.unwrap();
        assert_eq!(gets(&rig, &log, mib(8..16)).await, 0);
        assert!((8 * MIB..9 * MIB).contains(&metric(&rig, "bytes")));

        // Even the same offsets under the same names.
        let other = tier.open(ID, FOLDER.into(), DIRECTORY.into()).await.unwrap();
        assert_eq!(rig.consume(&other, mib(8..16)).await.1, 0);
        drop((log, other));
        sleep(MINUTE).await;
        assert_eq!(metric(&rig, "bytes"), 0);
    });
}

#[test]
fn a_start_removes_the_files_of_any_number_of_shards_and_no_others() {
    let rig = rig(1, 1, 1, 64 * MIB);
    let others = ["notes", "shard-01.chunks", "shard-1.chunks.old", "shard-2.chunks/inner", "shard-x.chunks"];
    let others = others.map(|name| Path::new("/data/disk-cache").join(name));
    let files = || -> Vec<PathBuf> {
        rig.machine.faults().files().into_iter().filter(|path| path.starts_with("/data/disk-cache")).collect()
    };
    rig.run(async {
        for shard in [0, 11] {
            let tier = rig.tier();
            tier.start_disk_cache("/data".as_ref(), ShardId(shard), 16);
            gets(&rig, &tier.open(ID, FOLDER.into(), DIRECTORY.into()).await.unwrap(), mib(0..1)).await;
        }
        assert_eq!((files().len(), metric(&rig, "capacity_bytes")), (2, 8 * MIB));
        for path in &others {
            rig.machine.disk().create_directory(path.parent().unwrap()).await.unwrap();
            rig.machine.disk().write_whole(path, b"theirs").await.unwrap();
        }
    });
    rig.run(remove_disk_caches(&rig.machine.disk(), "/data".as_ref())).unwrap();
    assert_eq!(files(), others);
}
