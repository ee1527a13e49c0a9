//! A prefix, its metadata and its partitions pass to a new node.

use firn_records::{Epoch, Offset};
use firn_store::{ErrorKind, Verdict};

use super::mending::{key_of, offloaded, packed_rig};
use super::rig::{CLAIM, DIRECTORY, FOLDER, ID, Rig, break_call};
use super::source::{sealed, sealed_from, with_producer};
use crate::format::Head;
use crate::{
    Adopted, Claim, PrefixError, TierError, adopt_partition, check_prefix, claim_prefix, discard_damaged_metadata,
    fence_metadata, get_metadata, put_metadata, read_owner, rebuild_owner, take_over_prefix,
};

const HEIR: Claim = Claim { node: [9; 16], epoch: Epoch(1) };

async fn adopt(rig: &Rig) -> Result<Adopted, TierError> {
    adopt_partition(&rig.machine.disk(), &rig.store, rig.keys.as_ref(), HEIR, ID, FOLDER, DIRECTORY.as_ref()).await
}

#[test]
fn a_prefix_passes_to_one_heir_though_its_owner_restarts() {
    let rig = Rig::new(1, 0);
    rig.run(async {
        claim_prefix(&rig.store, CLAIM, [5; 16], "alder").await.unwrap();
        let old = read_owner(&rig.store).await.unwrap();
        claim_prefix(&rig.store, CLAIM, [5; 16], "alder").await.unwrap();
        break_call(&rig, 1, Verdict::LoseReply, false);
        for _ in 0..2 {
            take_over_prefix(&rig.store, &old, HEIR, "birch").await.unwrap();
        }
        let taken = Err(PrefixError::Taken { description: "birch".into(), epoch: Epoch(1) });
        assert_eq!(take_over_prefix(&rig.store, &old, Claim { node: [8; 16], ..HEIR }, "cedar").await, taken);
        assert_eq!(check_prefix(&rig.store, CLAIM).await, taken);
        assert_eq!(rebuild_owner(&rig.store, CLAIM, [5; 16], "alder").await, taken);
        assert_eq!(read_owner(&rig.store).await.unwrap().cluster_id, [5; 16]);
        rig.store.damage("owner", |bytes| bytes[30] ^= 1);
        rebuild_owner(&rig.store, HEIR, [5; 16], "birch").await.unwrap();
        assert_eq!(check_prefix(&rig.store, HEIR).await, Ok(()));
    });
}

#[test]
fn fenced_metadata_keeps_its_body_and_refuses_the_old_node() {
    let rig = packed_rig(1);
    let (store, keys) = (&rig.store, rig.keys.as_ref());
    rig.run(async {
        put_metadata(store, CLAIM, keys, "catalog", "orders".into()).await.unwrap();
        for (name, body) in [("catalog", Some("orders".into())), ("absent", None)] {
            fence_metadata(store, HEIR, name).await.unwrap();
            assert!(matches!(put_metadata(store, CLAIM, keys, name, "late".into()).await, Err(TierError::Fenced(_))));
            assert_eq!(get_metadata(store, keys, name).await, Ok(body));
        }
        assert!(matches!(get_metadata(store, None, "catalog").await, Err(TierError::Unavailable(_))));

        rebuild_owner(store, HEIR, [5; 16], "birch").await.unwrap();
        discard_damaged_metadata(store, HEIR, "catalog").await.unwrap();
        assert!(get_metadata(store, keys, "catalog").await.unwrap().is_some());
        store.damage("metadata/catalog", |bytes| bytes[30] ^= 1);
        assert!(matches!(discard_damaged_metadata(store, CLAIM, "catalog").await, Err(TierError::Fenced(_))));
        discard_damaged_metadata(store, HEIR, "catalog").await.unwrap();
        put_metadata(store, HEIR, keys, "catalog", "anew".into()).await.unwrap();
    });
}

#[test]
fn adoption_fences_the_old_node_and_gives_the_same_after_a_fault_at_any_call() {
    let segments = sealed_from(&[1; 44], 64, with_producer).1;
    for verdict in [Verdict::Fail(ErrorKind::Unavailable), Verdict::LoseReply] {
        for place in 0..4 {
            let rig = packed_rig(place);
            rig.run(async {
                let old = offloaded(&rig, &segments[..43]).await;
                let calls = break_call(&rig, place, verdict, true);
                let first = adopt(&rig).await;
                assert!(first.is_err() || calls.load(std::sync::atomic::Ordering::Relaxed) == 3);
                rig.store.clear_hook();
                let adopted = adopt(&rig).await.unwrap();
                assert_eq!(rig.open().await.head().epochs, [(0, 0), (1, 86)]);
                assert_eq!((adopted.end, adopted.next_number), (Offset(86), segments[43].summary().number));
                assert_eq!(adopted.producers, segments[42].producers());
                assert_eq!(rig.open().await.offsets(), adopted.offsets);
                assert!(matches!(old.offload(&segments).await, Err(TierError::Fenced(_))));
            });
        }
    }
}

#[test]
fn adoption_without_a_head_gives_up_only_an_unfinished_first_attempt() {
    let segments = sealed(&[1; 4], 64).1;
    let end_after = |attempts: usize, is_finished: bool| {
        let rig = Rig::new(1, 64);
        rig.run(async {
            let old = rig.open().await;
            for some in segments.chunks(2).take(attempts) {
                old.offload(some).await.unwrap();
            }
            rig.store.remove(&Head::key(FOLDER));
            assert!(is_finished || rig.store.remove(&key_of(&rig, 0, ".manifest")));
            let end = adopt(&rig).await?.end;
            assert!(matches!(old.offload(&segments).await, Err(TierError::Fenced(_))));
            Ok(end)
        })
    };
    assert_eq!([end_after(0, true), end_after(1, false), end_after(1, true)], [0, 0, 4].map(|end| Ok(Offset(end))));
    assert!(matches!(end_after(2, true), Err(TierError::Damaged(_))));
}

#[test]
fn adoption_gives_a_first_attempt_the_index_that_it_lacks() {
    let (segments, rig) = (sealed(&[1; 2], 64).1, Rig::new(1, 64));
    rig.run(async {
        rig.open().await.offload(&segments).await.unwrap();
        let key = key_of(&rig, 0, ".index");
        let index = rig.store.peek(&key).unwrap();
        assert!(rig.store.remove(&key) && rig.store.remove(&Head::key(FOLDER)));
        assert_eq!(adopt(&rig).await.unwrap().end, Offset(4));
        assert_eq!(rig.store.peek(&key), Some(index));
    });
}
