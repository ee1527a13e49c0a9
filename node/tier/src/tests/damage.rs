//! Damage in either tier fails its own range, and is never passed on.

use std::time::Duration;

use firn_io::sleep;
use firn_records::Offset;
use firn_store::{Call, Operation, Verdict};
use futures_util::future;

use super::rig::{DIRECTORY, FOLDER, ID, MIB, Rig};
use super::source::sealed;
use crate::TierError;

/// Four batches, and so eight offsets, to a chunk.
const VALUE_BYTES: usize = 64 << 10;

fn first_key(rig: &Rig, suffix: &str) -> String {
    rig.store.keys().into_iter().find(|key| key.ends_with(suffix)).unwrap()
}

#[test]
fn damage_to_an_object_fails_its_range_alone_and_is_not_cached() {
    type Change = fn(&mut Vec<u8>);
    let cases: [(&str, Change, std::ops::Range<u64>); 4] = [
        (".log", |bytes| bytes[300_000] ^= 1, 8..16),
        (".log", |bytes| bytes.truncate(300_000), 8..32),
        (".index", |bytes| bytes[70] ^= 1, 0..32),
        (".index", Vec::clear, 0..32),
    ];
    let segments = sealed(&[16, 16], VALUE_BYTES).1;
    for (suffix, change, lost) in cases {
        let rig = Rig::new(1, VALUE_BYTES);
        rig.run(async {
            let log = rig.open().await;
            log.offload(&segments).await.unwrap();
            let key = first_key(&rig, suffix);
            let sound = rig.store.peek(&key).unwrap();
            rig.store.damage(&key, change);
            for offset in 0..64 {
                match log.read(Offset(offset), MIB).await {
                    Ok(read) => assert!(offset >= lost.end || rig.check(&read, offset) <= lost.start, "{offset}"),
                    Err(TierError::Damaged(text)) => assert!(lost.contains(&offset) && text.contains(&key), "{text}"),
                    Err(error) => panic!("{error}"),
                }
            }
            rig.store.insert(&key, sound);
            rig.assert_tidy(&log).await;
        });
    }
}

#[test]
fn a_sound_object_under_the_wrong_key_is_refused() {
    let segments = sealed(&[4, 4], VALUE_BYTES).1;
    for suffix in [".log", ".index"] {
        let rig = Rig::new(1, VALUE_BYTES);
        rig.run(async {
            let log = rig.open().await;
            log.offload(&segments).await.unwrap();
            let keys: Vec<String> = rig.store.keys().into_iter().filter(|key| key.ends_with(suffix)).collect();
            rig.store.insert(&keys[0], rig.store.peek(&keys[1]).unwrap());
            assert!(matches!(log.read(Offset(0), MIB).await, Err(TierError::Damaged(_))));
        });
    }
}

#[test]
fn a_missing_object_is_reported_and_does_not_hold_back_expiry() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), sealed(&[4, 4], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        rig.store.remove(&first_key(&rig, ".log"));
        assert!(matches!(log.read(Offset(0), MIB).await, Err(TierError::Damaged(_))));
        log.expire_before(Offset(8)).await.unwrap();
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn a_read_that_expiry_overtakes_is_told_so() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), sealed(&[4, 4], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        rig.store.set_hook(|call: Call| async move {
            sleep(Duration::from_secs(if call.operation == Operation::GetRange { 10 } else { 0 })).await;
            Verdict::Proceed
        });
        let (read, by_time, expiry) =
            future::join3(log.read(Offset(0), MIB), log.next_at_time(0, Offset(0)), log.expire_before(Offset(8))).await;
        assert_eq!((read.unwrap_err(), expiry), (TierError::Moved, Ok(())));
        assert_eq!(by_time.unwrap().unwrap().base_offset(), Offset(8));
        assert_eq!(log.read(Offset(16), MIB).await.unwrap_err(), TierError::Moved);
    });
}

#[test]
fn a_damaged_local_segment_is_not_committed() {
    let (rig, (source, segments)) = (Rig::new(1, VALUE_BYTES), sealed(&[16], VALUE_BYTES));
    source.faults().edit(segments[0].path(), |bytes| bytes[900_000] ^= 1);
    rig.run(async {
        let log = rig.open().await;
        let path = segments[0].path().to_str().unwrap();
        assert!(matches!(log.offload(&segments).await, Err(TierError::Local(text)) if text.contains(path)));
        log.tidy().await.unwrap();
        assert_eq!(log.offsets(), None);
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn an_object_that_the_bucket_did_not_keep_whole_is_not_committed() {
    let segments = sealed(&[4], VALUE_BYTES).1;
    for suffix in [".log", ".index", ".manifest"] {
        let rig = Rig::new(1, VALUE_BYTES);
        let store = rig.store.clone();
        rig.store.set_hook(move |call: Call| {
            if call.key.ends_with(suffix) && !call.operation.writes() {
                store.damage(&call.key, |bytes| bytes.truncate(50));
            }
            std::future::ready(Verdict::Proceed)
        });
        rig.run(async {
            let log = rig.open().await;
            assert!(matches!(log.offload(&segments).await, Err(TierError::Damaged(_))), "{suffix}");
            assert_eq!(log.offsets(), None);
        });
    }
}

#[test]
fn a_damaged_state_file_is_refused_by_name() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), sealed(&[1], VALUE_BYTES).1);
    rig.run(async {
        rig.open().await.offload(&segments).await.unwrap();
        let path = format!("{DIRECTORY}/remote.state");
        rig.machine.faults().edit(path.as_ref(), |bytes| bytes[100] ^= 1);
        let opened = rig.tier().open(ID, FOLDER.into(), DIRECTORY.into()).await;
        assert!(matches!(opened, Err(TierError::Local(text)) if text.contains(&path)));
    });
}
