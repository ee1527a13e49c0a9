//! Who may write under a prefix.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use firn_records::Epoch;
use firn_store::{Call, ErrorKind, Operation, Verdict};

use super::rig::{CLAIM, Rig, break_call};
use crate::{Claim, PrefixError, TierError, check_prefix, claim_any_prefix, claim_prefix, put_metadata};

const OTHER: Claim = Claim { node: [9; 16], epoch: Epoch(0) };

async fn claim(rig: &Rig, claim: Claim) -> Result<(), PrefixError> {
    claim_prefix(&rig.store, claim, [5; 16], "alder:/var/firn").await
}

#[test]
fn a_prefix_has_one_owner() {
    let rig = Rig::new(1, 0);
    rig.run(async {
        assert_eq!(check_prefix(&rig.store, CLAIM).await, Err(PrefixError::Missing));
        for _ in 0..2 {
            assert_eq!(claim(&rig, CLAIM).await, Ok(()));
        }
        let taken = Err(PrefixError::Taken { description: "alder:/var/firn".into(), epoch: Epoch(0) });
        assert_eq!(claim(&rig, OTHER).await, taken);
        assert_eq!(check_prefix(&rig.store, OTHER).await, taken);
        assert_eq!(check_prefix(&rig.store, CLAIM).await, Ok(()));
        assert_eq!(rig.store.keys(), ["owner"]);
        rig.store.damage("owner", |bytes| bytes[30] ^= 1);
        assert!(matches!(check_prefix(&rig.store, CLAIM).await, Err(PrefixError::Damaged(_))));
    });
}

#[test]
fn a_claim_survives_a_fault_at_any_call() {
    for verdict in [Verdict::Fail(ErrorKind::Unavailable), Verdict::LoseReply, Verdict::Repeat] {
        for place in 0..5 {
            let rig = Rig::new(1, 0);
            break_call(&rig, place, verdict, false);
            rig.run(async {
                match claim(&rig, CLAIM).await {
                    Err(PrefixError::Unreachable(_)) if verdict != Verdict::Repeat => claim(&rig, CLAIM).await.unwrap(),
                    outcome => outcome.unwrap(),
                }
                assert_eq!(check_prefix(&rig.store, CLAIM).await, Ok(()));
            });
        }
    }
}

fn unfenced() -> Rig {
    let (rig, puts) = (Rig::new(1, 0), AtomicU64::new(0));
    let store = rig.store.clone();
    // With the object out of the way, the third put succeeds as it would on such a store.
    rig.store.set_hook(move |call: Call| {
        if call.operation == Operation::Put && puts.fetch_add(1, Relaxed) == 2 {
            store.remove("owner");
        }
        std::future::ready(Verdict::Proceed)
    });
    rig
}

#[test]
fn a_store_that_ignores_if_none_match_is_refused() {
    let rig = unfenced();
    assert_eq!(rig.run(claim(&rig, CLAIM)), Err(PrefixError::Unfenced));
    assert!(rig.store.keys().is_empty());
}

#[test]
fn accepting_an_unfenced_store_takes_no_delete_that_could_land_on_the_owner() {
    for (rig, is_fenced) in [(unfenced(), false), (Rig::new(1, 0), true)] {
        assert_eq!(rig.run(claim_any_prefix(&rig.store, CLAIM, [5; 16], "alder:/var/firn")), Ok(is_fenced));
        assert_eq!(rig.run(check_prefix(&rig.store, CLAIM)), Ok(()));
        assert_eq!(rig.store.usage(Operation::Delete).requests, 0);
    }
}

#[test]
fn metadata_passes_to_a_higher_epoch_and_to_nobody_else() {
    let rig = Rig::new(1, 0);
    let put = |claim, body: &'static str| rig.run(put_metadata(&rig.store, claim, None, "topics", Bytes::from(body)));
    let holds = |body: &str| String::from_utf8_lossy(&rig.store.peek("metadata/topics").unwrap()).contains(body);
    assert_eq!(put(CLAIM, "first"), Ok(()));
    rig.store.set_hook(|_| async { Verdict::Repeat });
    assert_eq!(put(CLAIM, "second"), Ok(()));
    assert!(matches!(put(OTHER, "third"), Err(TierError::Fenced(_))) && holds("second"));
    assert_eq!(put(Claim { epoch: Epoch(1), ..OTHER }, "fourth"), Ok(()));
    assert!(matches!(put(CLAIM, "fifth"), Err(TierError::Fenced(_))) && holds("fourth"));
}
