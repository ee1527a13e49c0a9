//! Heads and `remote.state` that are lost.

use std::ops::Range;

use firn_log::SegmentNumber;
use firn_records::{Epoch, Offset};

use super::mending::{key_of, offloaded, packed_rig};
use super::rig::{CLAIM, DIRECTORY, FOLDER, ID, Rig};
use super::source::sealed;
use crate::format::{Head, State};
use crate::{Claim, TierError, adopt_partition, rebuild_head_from_manifests, rebuild_owner, rebuild_state};

async fn own(rig: &Rig) {
    rig.store.remove("owner");
    rebuild_owner(&rig.store, rig.claim, [5; 16], "alder").await.unwrap();
}

async fn state_from_head(rig: &Rig) -> Result<(), TierError> {
    rebuild_state(&rig.machine.disk(), &rig.store, rig.claim, ID, FOLDER, DIRECTORY.as_ref()).await
}

async fn from_manifests(rig: &Rig) -> Option<Range<Offset>> {
    own(rig).await;
    rig.store.remove(&Head::key(FOLDER));
    assert!(matches!(state_from_head(rig).await, Err(TierError::Damaged(_))));
    let rebuilt = rebuild_head_from_manifests(&rig.store, rig.keys.as_ref(), rig.claim, ID, FOLDER).await.unwrap();
    state_from_head(rig).await.unwrap();
    rebuilt
}

#[test]
fn a_head_that_is_missing_damaged_or_older_is_rebuilt_and_offload_goes_on() {
    let (segments, key) = (sealed(&[1; 4], 64).1, Head::key(FOLDER));
    for (fault, is_noticed) in (0..3).flat_map(|fault| [(fault, false), (fault, true)]) {
        let rig = Rig::new(fault, 64);
        rig.run(async {
            own(&rig).await;
            let log = offloaded(&rig, &segments[..1]).await;
            let older = rig.store.peek(&key).unwrap();
            log.offload(&segments[..3]).await.unwrap();
            match fault {
                0 => assert!(rig.store.remove(&key)),
                1 => rig.store.insert(&key, older.slice(..40)),
                _ => rig.store.insert(&key, older),
            }
            assert!(!is_noticed || log.offload(&segments).await.is_err());
            log.rebuild_head().await.unwrap();
            assert!(!log.may_have_shrunk() && !log.is_undecided());
            log.offload(&segments).await.unwrap();
            rig.store.remove("owner");
            rig.assert_tidy(&log).await;
        });
    }
}

#[test]
fn no_head_is_rebuilt_over_a_later_one_or_in_a_prefix_of_another() {
    let (rig, segments, key) = (Rig::new(1, 64), sealed(&[1; 2], 64).1, Head::key(FOLDER));
    let heir = Claim { node: [9; 16], epoch: Epoch(1) };
    rig.run(async {
        own(&rig).await;
        let log = offloaded(&rig, &segments).await;
        adopt_partition(&rig.machine.disk(), &rig.store, None, heir, ID, FOLDER, "/new".as_ref()).await.unwrap();
        let theirs = rig.store.peek(&key);
        assert!(matches!(log.rebuild_head().await, Err(TierError::Fenced(_))));
        assert!(matches!(state_from_head(&rig).await, Err(TierError::Fenced(_))));
        assert_eq!(rig.store.peek(&key), theirs);

        assert!(rig.store.remove(&key) && rig.store.remove("owner"));
        rebuild_owner(&rig.store, heir, [5; 16], "birch").await.unwrap();
        assert!(matches!(log.rebuild_head().await, Err(TierError::Fenced(_))));
        let rebuilt = rebuild_head_from_manifests(&rig.store, None, CLAIM, ID, FOLDER).await;
        assert!(matches!(rebuilt, Err(TierError::Fenced(_))) && rig.store.peek(&key).is_none());
    });
}

#[test]
fn a_lost_state_is_rebuilt_from_the_head() {
    let (rig, segments) = (Rig::new(1, 64), sealed(&[1; 44], 64).1);
    rig.run(async {
        offloaded(&rig, &segments[..43]).await;
        rig.machine.disk().write_whole(&State::path(DIRECTORY.as_ref()), b"noise").await.unwrap();
        state_from_head(&rig).await.unwrap();
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn a_head_from_manifests_skips_what_is_half_expired_uses_indexes_and_shows_holes() {
    let (rig, segments) = (packed_rig(1), sealed(&[1; 50], 64).1);
    rig.run(async {
        offloaded(&rig, &segments[..49]).await;
        let lost =
            [(0, ".log"), (2, ".manifest"), (20, ".manifest"), (40, ".manifest"), (40, ".index"), (96, ".manifest")];
        for (offset, extension) in lost {
            rig.store.remove(&key_of(&rig, offset, extension));
        }
        assert_eq!(from_manifests(&rig).await, Some(Offset(2)..Offset(98)));
        let log = rig.open().await;
        assert_eq!(log.head().encrypted_from, Some(Offset(2)));
        for place in [1, 10, 20, 48] {
            let found = log.segment_after(Offset(2 * place)).await.unwrap().unwrap();
            assert_eq!(found.number, SegmentNumber(segments[0].summary().number.0 + place));
        }
        assert!(matches!(log.read(Offset(40), 1).await, Err(TierError::Damaged(_))));
        log.replace(&segments[20]).await.unwrap();
        log.offload(&segments).await.unwrap();
        rig.consume(&log, 2..100).await;
    });
}

#[test]
fn a_head_from_manifests_leaves_out_what_an_earlier_epoch_never_committed() {
    let mut rig = Rig::new(1, 64);
    let (segments, uncommitted) = (sealed(&[1; 4], 64).1, sealed(&[1; 6], 8).1);
    let heir = Claim { node: [9; 16], epoch: Epoch(1) };
    rig.run(async {
        let log = offloaded(&rig, &segments[..2]).await;
        adopt_partition(&rig.machine.disk(), &rig.store, None, heir, ID, FOLDER, "/new".as_ref()).await.unwrap();
        assert!(matches!(log.offload(&uncommitted).await, Err(TierError::Fenced(_))));
    });
    rig.claim = heir;
    rig.run(async {
        state_from_head(&rig).await.unwrap();
        let log = offloaded(&rig, &segments).await;
        log.replace(&segments[0]).await.unwrap();
        assert_eq!(from_manifests(&rig).await, Some(Offset(0)..Offset(8)));
        let log = rig.open().await;
        assert_eq!(log.head().epochs, [(0, 0), (1, 4)]);
        rig.consume(&log, 0..8).await;
    });
}
