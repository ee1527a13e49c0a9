//! One odd object holds back no other, and is not forgotten.

use firn_records::Offset;
use firn_store::{Call, ErrorKind, Operation, Store, Verdict};

use super::rig::{FOLDER, Rig};
use super::source::sealed;

fn refuse(rig: &Rig, is_refused: impl Fn(&Call) -> bool + Send + Sync + 'static) {
    rig.store.set_hook(move |call: Call| {
        std::future::ready(if is_refused(&call) { Verdict::Fail(ErrorKind::Denied) } else { Verdict::Proceed })
    });
}

#[test]
fn an_object_that_cannot_be_deleted_stays_alone_through_expiry_and_restarts() {
    let (rig, segments) = (Rig::new(1, 8), sealed(&[1; 300], 8).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments[..290]).await.unwrap();
        let odd = log.head().links[0].name().manifest_key(FOLDER);
        let refused = odd.clone();
        refuse(&rig, move |call| call.operation == Operation::Delete && call.key == refused);
        log.expire_before(Offset(560)).await.unwrap_err();
        assert_eq!((log.segment_count(), log.state().garbage().len()), (10, 1));

        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        log.clear(Offset(600)).await.unwrap_err();
        assert_eq!(rig.store.keys(), [odd, format!("{FOLDER}/head")]);
        rig.store.clear_hook();
        let log = rig.open().await;
        log.tidy().await.unwrap();
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn a_retry_makes_few_requests_however_many_segments_are_stuck() {
    let (rig, segments) = (Rig::new(1, 8), sealed(&[1; 200], 8).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        refuse(&rig, |call| call.operation == Operation::Delete && call.key.ends_with(".manifest"));
        log.expire_before(Offset(380)).await.unwrap_err();
        rig.store.reset_usage();
        log.tidy().await.unwrap_err();
        let requests = rig.store.total_usage().requests;
        assert!(requests < 64, "{requests}");
        rig.store.clear_hook();
        log.tidy().await.unwrap();
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn an_upload_that_cannot_be_aborted_holds_back_neither_expiry_nor_a_purge() {
    let (rig, segments) = (Rig::new(1, 64 << 10), sealed(&[12; 2], 64 << 10).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments[..1]).await.unwrap();
        refuse(&rig, |call| matches!(call.operation, Operation::CompleteUpload | Operation::AbortUpload));
        log.offload(&segments).await.unwrap_err();
        refuse(&rig, |call| call.operation == Operation::AbortUpload);
        log.offload(&segments).await.unwrap();
        log.expire_before(Offset(24)).await.unwrap_err();
        assert_eq!((rig.store.keys().len(), rig.store.unfinished_uploads().len(), log.needs_tidying()), (4, 1, true));
        rig.tier().purge(FOLDER).await.unwrap_err();
        assert!(rig.store.list_all("").await.unwrap().is_empty());
        rig.store.clear_hook();
        log.abandon().await.unwrap();
        assert_eq!(rig.store.unfinished_uploads(), []);
    });
}

#[test]
fn a_page_that_is_lost_in_both_places_expires_whole_and_leaves_no_orphan() {
    let (rig, segments) = (Rig::new(1, 8), sealed(&[1; 45], 8).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let page = log.head().links[1].name();
        rig.machine.faults().edit(&page.page_path(&log.directory), |bytes| bytes[100] ^= 1);
        rig.store.damage(&page.page_key(FOLDER), |bytes| bytes[100] ^= 1);

        let log = rig.open().await;
        assert_eq!(log.expiry_point(log.size_bytes() / 2, i64::MIN).await, Ok(Offset(2)));
        log.expire_before(Offset(20)).await.unwrap();
        assert_eq!((log.offsets(), log.segment_count()), (Some(Offset(20)..Offset(90)), 45));
        log.expire_before(Offset(70)).await.unwrap();
        assert_eq!(log.segment_count(), 10);
        rig.assert_tidy(&log).await;
    });
}
