//! Offload and expiry under crashes, failed calls, lost replies and rivals.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use firn_io::{sleep, spawn};
use firn_log::SealedSegment;
use firn_records::{Epoch, Offset};
use firn_store::{Call, ErrorKind, Operation, Verdict};

use super::rig::{DIRECTORY, DOWN, FOLDER, ID, Rig, break_call};
use super::source::sealed;
use crate::format::Head;
use crate::{Claim, RemoteLog, TierError};

const VALUE_BYTES: usize = 24 << 10;

/// Enough to fill a page. The second takes two parts.
fn segments() -> Vec<SealedSegment> {
    let mut batch_counts = [1; 42];
    batch_counts[1] = 13;
    sealed(&batch_counts, VALUE_BYTES).1
}

/// What the caller has been told, and so may have acted on.
#[derive(Default)]
struct Promised {
    end: Cell<Offset>,
    expired: Cell<Offset>,
}

impl Promised {
    fn assert_kept(&self, log: &RemoteLog) {
        if self.end.get() > self.expired.get() {
            let held = log.offsets().expect("offloaded segments are gone");
            assert!(held.start <= self.expired.get() && held.end >= self.end.get(), "{held:?}");
        }
    }
}

/// The first head, a multipart upload, a new page, an unpacked page, a start in mid-segment, and an empty head.
async fn workload(log: &RemoteLog, segments: &[SealedSegment], promised: &Promised) -> Result<(), TierError> {
    let end_of = |place: usize| segments[place].summary().end_offset;
    for (offloaded, log_start) in [(2, 0), (41, 4), (41, end_of(3).0), (41, end_of(40).0), (42, end_of(40).0)] {
        log.offload(&segments[..offloaded]).await?;
        promised.end.set(promised.end.get().max(end_of(offloaded - 1)));
        promised.expired.set(promised.expired.get().max(Offset(log_start)));
        log.expire_before(Offset(log_start)).await?;
    }
    Ok(())
}

async fn recover(rig: &Rig, log: &Rc<RemoteLog>, segments: &[SealedSegment], promised: &Promised) {
    promised.assert_kept(log);
    log.tidy().await.unwrap();
    promised.assert_kept(log);
    rig.assert_tidy(log).await;
    workload(log, segments, promised).await.unwrap();
    assert_eq!(log.offsets(), Some(segments[41].summary().base_offset..segments[41].summary().end_offset));
    rig.assert_tidy(log).await;
}

#[test]
fn a_crash_at_any_disk_step_loses_nothing_and_leaves_no_orphan() {
    let segments = segments();
    for step in 1.. {
        // The second crash falls in the recovery from the first.
        for (seed, loses_power, second_step) in [(0, true, 1), (1, true, 3), (2, false, 2), (3, false, 6), (4, true, 9)]
        {
            let (rig, promised) = (Rig::new(step * 8 + seed, VALUE_BYTES), Promised::default());
            let process =
                || rig.machine.run(async { workload(&*rig.open().await, &segments, &promised).await.unwrap() });
            rig.machine.faults().crash_in(step);
            if process().is_ok() {
                return assert!(step > 50, "the workload has only {step} steps");
            }
            if loses_power {
                rig.machine.faults().lose_power();
            }
            rig.machine.faults().crash_in(second_step);
            drop(process());
            rig.machine.faults().crash_in(u64::MAX);
            rig.machine.faults().lose_power();
            rig.run(async { recover(&rig, &rig.open().await, &segments, &promised).await });
        }
    }
}

#[test]
fn a_disk_error_at_any_step_is_mended_by_the_next_attempt() {
    let segments = segments();
    for step in 1.. {
        let (rig, promised) = (Rig::new(step, VALUE_BYTES), Promised::default());
        rig.machine.faults().fail_in(step);
        let has_failed = rig.run(async {
            let log = rig.open().await;
            let Err(error) = workload(&log, &segments, &promised).await else { return false };
            assert!(matches!(error, TierError::Local(_)), "{error}");
            recover(&rig, &log, &segments, &promised).await;
            true
        });
        if !has_failed {
            return assert!(step > 50, "the workload has only {step} steps");
        }
    }
}

fn break_each_call(verdict: Verdict, is_lasting: bool) {
    let segments = segments();
    for place in 0.. {
        let (rig, promised) = (Rig::new(place, VALUE_BYTES), Promised::default());
        let calls = break_call(&rig, place, verdict, is_lasting);
        rig.run(async {
            let mut log = rig.open().await;
            let outcome = workload(&log, &segments, &promised).await;
            assert!(matches!(outcome, Ok(()) | Err(TierError::Unavailable(_))), "{outcome:?}");
            assert!(outcome.is_ok() || verdict != Verdict::Repeat, "call {place} was repeated: {outcome:?}");
            rig.store.clear_hook();
            if is_lasting {
                rig.machine.faults().lose_power();
                log = rig.open().await;
            }
            recover(&rig, &log, &segments, &promised).await;
        });
        if calls.load(Relaxed) <= place {
            return assert!(place > 250, "the workload makes only {place} calls");
        }
    }
}

#[test]
fn a_failure_of_any_call_leaves_no_orphan() {
    break_each_call(DOWN, false);
}

#[test]
fn a_lost_reply_to_any_call_leaves_no_orphan() {
    break_each_call(Verdict::LoseReply, false);
}

#[test]
fn a_lost_reply_that_begins_an_outage_is_settled_after_a_restart() {
    break_each_call(Verdict::LoseReply, true);
}

#[test]
fn any_call_may_take_effect_twice() {
    break_each_call(Verdict::Repeat, false);
}

#[test]
fn a_swap_that_lands_late_either_commits_whole_or_not_at_all() {
    let segments = Rc::new(sealed(&[1, 13, 1], VALUE_BYTES).1);
    let mut outcomes = std::collections::BTreeSet::new();
    for (held, delay_ms) in [0, 1].into_iter().flat_map(|held| (0..40).map(move |step| (held, 900 + step * 50))) {
        let rig = Rig::new(delay_ms, VALUE_BYTES);
        rig.run(async {
            let dying = rig.open().await;
            dying.offload(&segments[..held]).await.unwrap();
            let (is_sent, is_orphaned) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
            let has_been_sent = is_sent.clone();
            rig.store.set_hook(move |call: Call| {
                let is_late = call.key.ends_with("/head") && !is_sent.swap(true, Relaxed);
                let is_orphaned = is_orphaned.clone();
                async move {
                    // The sender of the late swap is dead by the time it lands, and learns nothing.
                    if is_orphaned.swap(false, Relaxed) {
                        return DOWN;
                    }
                    sleep(Duration::from_millis(if is_late { delay_ms } else { 200 })).await;
                    is_orphaned.store(is_late, Relaxed);
                    if is_late { Verdict::LoseReply } else { Verdict::Proceed }
                }
            });
            let offered = segments.clone();
            spawn(async move { drop(dying.offload(&offered).await.unwrap_err()) });
            while !has_been_sent.load(Relaxed) {
                sleep(Duration::from_millis(1)).await;
            }
            sleep(Duration::from_secs(1)).await;
            let log = rig.open().await;
            log.tidy().await.unwrap();
            sleep(Duration::from_secs(5)).await;
            outcomes.insert(log.segment_count());
            rig.assert_tidy(&log).await;
            log.offload(&segments).await.unwrap();
            assert_eq!(log.segment_count(), 3);
            rig.assert_tidy(&log).await;
        });
    }
    assert_eq!(Vec::from_iter(outcomes), [0, 1, 3]);
}

#[test]
fn a_long_outage_leaves_one_intent() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), segments());
    rig.run(async {
        let log = rig.open().await;
        break_call(&rig, 10, DOWN, true);
        log.offload(&segments[..3]).await.unwrap_err();
        let (state, steps) = (log.state(), rig.machine.faults().steps());
        for _ in 0..100 {
            assert!(matches!(log.offload(&segments).await, Err(TierError::Unavailable(_))));
        }
        assert_eq!((log.state(), rig.machine.faults().steps(), log.offsets()), (state, steps, None));
        rig.store.clear_hook();
        log.offload(&segments).await.unwrap();
        rig.assert_tidy(&log).await;
        assert_eq!(rig.metric("firn_offload_errors_total"), 101);
        assert_eq!(rig.metric("firn_offload_segments_total"), 42);
        let size_bytes: u64 = segments.iter().map(|segment| segment.summary().size_bytes).sum();
        assert_eq!((rig.metric("firn_offload_bytes_total") as u64, log.size_bytes()), (size_bytes, size_bytes));
    });
}

#[test]
fn a_bucket_that_refuses_deletes_does_not_stop_offload() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), segments());
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments[..3]).await.unwrap();
        rig.store.set_hook(|call: Call| async move {
            if call.operation == Operation::Delete { Verdict::Fail(ErrorKind::Denied) } else { Verdict::Proceed }
        });
        log.expire_before(segments[2].summary().base_offset).await.unwrap_err();
        log.offload(&segments).await.unwrap();
        assert_eq!((log.segment_count(), log.needs_tidying()), (40, true));
        rig.store.clear_hook();
        log.tidy().await.unwrap();
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn the_loser_of_a_swap_stops_and_deletes_nothing() {
    let (mut rig, segments) = (Rig::new(1, VALUE_BYTES), segments());
    rig.run(async { rig.open().await.offload(&segments[..2]).await.unwrap() });
    let old_tier = rig.tier();
    rig.claim = Claim { node: [9; 16], epoch: Epoch(1) };
    rig.run(async {
        let disk = rig.machine.disk();
        let state = disk.read_whole(format!("{DIRECTORY}/remote.state").as_ref()).await.unwrap().unwrap();
        disk.create_directory("/old".as_ref()).await.unwrap();
        disk.write_whole("/old/remote.state".as_ref(), &state).await.unwrap();
        let new = rig.open().await;
        new.offload(&segments[..3]).await.unwrap();
        assert_eq!(new.head().epochs, [(0, 0), (1, segments[2].summary().base_offset.0)]);
        let keys = rig.store.keys();
        for _restart in 0..2 {
            let old = old_tier.open(ID, FOLDER.into(), "/old".into()).await.unwrap();
            assert!(matches!(old.expire_before(Offset(1000)).await, Err(TierError::Fenced(_))));
            rig.store.reset_usage();
            assert!(matches!(old.offload(&segments).await, Err(TierError::Fenced(_))));
            assert_eq!((old.needs_tidying(), old.segment_count(), rig.store.total_usage().requests), (false, 2, 0));
        }
        let stranger = old_tier.create(ID, FOLDER.into(), "/empty".into());
        assert!(matches!(stranger.expire_before(Offset(1000)).await, Err(TierError::Fenced(_))));
        assert_eq!(rig.store.keys(), keys);
        rig.assert_tidy(&new).await;
    });
}

#[test]
fn a_head_that_was_put_back_is_still_ours_and_a_missing_one_is_reported() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), segments());
    rig.run(async {
        let (log, key) = (rig.open().await, Head::key(FOLDER));
        log.offload(&segments[..1]).await.unwrap();
        let head = rig.store.peek(&key).unwrap();
        rig.store.remove(&key);
        assert!(matches!(log.offload(&segments).await, Err(TierError::Damaged(text)) if text.contains(&key)));
        rig.store.insert(&key, head);
        log.offload(&segments).await.unwrap();
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn a_gap_is_refused_unless_the_head_is_empty() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), segments());
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments[2..3]).await.unwrap();
        assert!(matches!(log.offload(&segments[4..]).await, Err(TierError::Local(_))));
        assert_eq!(log.offsets(), Some(segments[2].summary().base_offset..segments[2].summary().end_offset));
        rig.assert_tidy(&log).await;
    });
}
