//! Segments that are uploaded anew, and indexes, manifests and pages that are rebuilt.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use firn_io::{random_u64, sleep};
use firn_log::SealedSegment;
use firn_records::Offset;
use firn_store::{Call, ErrorKind, Verdict};
use futures_util::future::join;

use super::rig::{DIRECTORY, FOLDER, ID, Rig, break_call, ring_of};
use super::source::sealed;
use crate::format::{Manifest, Name};
use crate::{Compression, Keys, RemoteLog, TierError, rebuild_index, rebuild_pages};

pub fn packed_rig(seed: u64) -> Rig {
    let mut rig = Rig { keys: Some(Keys::new(ring_of("a"))), ..Rig::new(seed, 64) };
    rig.settings.compression = Compression::Zstd;
    rig
}

pub async fn offloaded(rig: &Rig, segments: &[SealedSegment]) -> Rc<RemoteLog> {
    let log = rig.open().await;
    for some in segments.chunks(segments.len().div_ceil(2)) {
        log.offload(some).await.unwrap();
    }
    log
}

pub fn key_of(rig: &Rig, base_offset: u64, extension: &str) -> String {
    let start = format!("{FOLDER}/{base_offset:020}-");
    rig.store.keys().into_iter().find(|key| key.starts_with(&start) && key.ends_with(extension)).unwrap()
}

fn name_of(key: &str) -> Name {
    Name::of_key(key.rsplit('/').next().unwrap()).unwrap()
}

#[test]
fn a_segment_is_replaced_at_any_depth_and_cached_indexes_are_not_used_again() {
    let (rig, segments) = (packed_rig(1), sealed(&[1; 1300], 64).1);
    rig.run(async {
        let log = offloaded(&rig, &segments).await;
        assert_eq!(log.head().links.iter().map(|link| link.height).max(), Some(2));
        for place in [0, 500, 1100, 1299] {
            let offset = 2 * place as u64;
            rig.store.remove(&key_of(&rig, offset, ".log"));
            assert!(matches!(log.read(Offset(offset), 1).await, Err(TierError::Damaged(_))));
            log.replace(&segments[place]).await.unwrap();
            rig.check(&log.read(Offset(offset), 1).await.unwrap(), offset);
        }
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn a_replacement_may_have_another_size_but_no_other_offsets() {
    let (rig, segments) = (Rig::new(1, 64), sealed(&[1; 44], 64).1);
    let (smaller, longer) = (sealed(&[1; 6], 8).1, sealed(&[2], 64).1);
    rig.run(async {
        let log = offloaded(&rig, &segments).await;
        let size_bytes = log.size_bytes();
        assert!(matches!(log.replace(&longer[0]).await, Err(TierError::Local(_))));
        log.replace(&smaller[5]).await.unwrap();
        assert_eq!(size_bytes - log.size_bytes(), segments[5].summary().size_bytes - smaller[5].summary().size_bytes);
        assert_eq!(rig.open().await.segment_after(Offset(10)).await, Ok(Some(*smaller[5].summary())));
        log.expire_before(Offset(12)).await.unwrap();
        assert_eq!(log.replace(&smaller[5]).await, Err(TierError::Moved));
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn readers_never_fail_beside_replacements() {
    let segments = sealed(&[1; 44], 64).1;
    for seed in 0..8 {
        let rig = Rig { cache_bytes: [4 << 10, 64 << 20][seed as usize % 2], ..Rig::new(seed, 64) };
        rig.run(async {
            let log = offloaded(&rig, &segments).await;
            rig.store.set_hook(|call: Call| async move {
                sleep(Duration::from_millis(random_u64() % if call.range.is_some() { 200 } else { 5 })).await;
                Verdict::Proceed
            });
            let replacing = async {
                for segment in segments[..4].iter().cycle().take(40) {
                    log.replace(segment).await.unwrap();
                }
            };
            let reading = async {
                for offset in (0..8).cycle().take(40) {
                    join(rig.consume(&log, offset..12), rig.consume(&log, 2..4)).await;
                }
            };
            join(replacing, reading).await;
            rig.assert_tidy(&log).await;
        });
    }
}

#[test]
fn a_replacement_that_fails_at_any_call_leaves_no_orphan_and_no_stale_cache() {
    let segments = sealed(&[1; 42], 64).1;
    for verdict in [Verdict::Fail(ErrorKind::Unavailable), Verdict::LoseReply] {
        for place in 0.. {
            let rig = Rig::new(place, 64);
            let calls = rig.run(async {
                let log = offloaded(&rig, &segments).await;
                rig.store.damage(&key_of(&rig, 10, ".log"), |bytes| *bytes.last_mut().unwrap() ^= 1);
                assert!(log.read(Offset(10), 1).await.is_err());
                let (old, calls) = (key_of(&rig, 10, ".log"), break_call(&rig, place, verdict, true));
                drop(log.replace(&segments[5]).await);
                rig.store.clear_hook();
                log.tidy().await.unwrap();
                if key_of(&rig, 10, ".log") == old {
                    log.replace(&segments[5]).await.unwrap();
                }
                rig.assert_tidy(&log).await;
                calls.load(Relaxed)
            });
            if calls <= place {
                break;
            }
        }
    }
}

#[test]
fn a_replacement_survives_power_loss_at_any_disk_step() {
    let segments = sealed(&[1; 42], 64).1;
    for step in 1.. {
        let rig = Rig::new(step, 64);
        rig.run(offloaded(&rig, &segments));
        rig.machine.faults().crash_in(step);
        if rig.machine.run(async { rig.open().await.replace(&segments[5]).await.unwrap() }).is_ok() {
            return assert!(step > 8);
        }
        rig.machine.faults().lose_power();
        rig.run(async {
            let log = rig.open().await;
            log.tidy().await.unwrap();
            rig.assert_tidy(&log).await;
        });
    }
}

#[test]
fn an_index_and_a_manifest_are_rebuilt_from_each_other() {
    let segments = sealed(&[1; 42], 64).1;
    for rig in [Rig::new(1, 64), packed_rig(1)] {
        rig.run(async {
            let log = offloaded(&rig, &segments).await;
            let (index, manifest) = (key_of(&rig, 10, ".index"), key_of(&rig, 10, ".manifest"));
            let (index_bytes, manifest_bytes) = (rig.store.peek(&index), rig.store.peek(&manifest).unwrap());
            rig.store.remove(&index);
            log.rebuild_index(Offset(10)).await.unwrap();
            rig.store.remove(&manifest);
            log.rebuild_manifest(Offset(10)).await.unwrap();
            let decode = |bytes| Manifest::decode(&bytes, ID, name_of(&manifest)).unwrap();
            let (old, new) = (decode(manifest_bytes), decode(rig.store.peek(&manifest).unwrap()));
            assert_eq!((old.link, old.key.is_some()), (new.link, new.key.is_some()));
            assert!(old.key.is_none() || old.key != new.key, "a nonce was used twice");

            rig.store.damage(&index, |bytes| bytes[40] ^= 1);
            rebuild_index(&rig.store, ID, FOLDER, Offset(10)).await.unwrap();
            assert_eq!(rig.store.peek(&index), index_bytes);
            rig.assert_tidy(&log).await;

            assert_eq!(log.rebuild_index(Offset(11)).await, Err(TierError::Moved));
            assert!(rig.store.remove(&index) && rig.store.remove(&manifest));
            assert!(matches!(log.rebuild_index(Offset(10)).await, Err(TierError::Damaged(_))));
            assert!(matches!(log.rebuild_manifest(Offset(10)).await, Err(TierError::Damaged(_))));
        });
    }
}

#[test]
fn pages_are_rebuilt_from_their_other_copy_or_from_manifests() {
    let (rig, segments) = (Rig::new(1, 64), sealed(&[1; 1300], 64).1);
    rig.run(async {
        let log = offloaded(&rig, &segments).await;
        let keys = [key_of(&rig, 2, ".page2"), key_of(&rig, 66, ".page1"), key_of(&rig, 2050, ".page1")];
        let before = keys.each_ref().map(|key| rig.store.peek(key));
        for (hits_bucket, hits_disk) in [(true, false), (false, true), (true, true)] {
            for key in &keys {
                if hits_bucket {
                    rig.store.damage(key, |bytes| bytes[99] ^= 1);
                }
                if hits_disk {
                    rig.machine.disk().remove(&name_of(key).page_path(DIRECTORY.as_ref())).await.unwrap();
                }
            }
            log.rebuild_pages().await.unwrap();
            assert_eq!(keys.each_ref().map(|key| rig.store.peek(key)), before);
        }
        rig.assert_tidy(&rig.open().await).await;

        for key in [&keys[0], &keys[2], &key_of(&rig, 10, ".manifest")] {
            rig.store.remove(key);
        }
        assert!(matches!(rebuild_pages(&rig.store, ID, FOLDER).await, Err(TierError::Damaged(_))));
        assert_eq!((rig.store.peek(&keys[0]), &rig.store.peek(&keys[2])), (None, &before[2]));
    });
}
