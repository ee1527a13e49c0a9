//! The end of a history. With the faults over, the node has to catch up by itself, and to hold all that it promised.

use std::collections::BTreeSet;
use std::time::Duration;

use firn_check::{Consent, Outcome, Repair, Report, Scope};
use firn_engine::Bounds;
use firn_io::{now, sleep};

use crate::chance::one_in;
use crate::clients::inspector::{false_alarm, note_steps};
use crate::clients::{append_to, look_at, read_whole};
use crate::machine::{Machine, Node};
use crate::tally::Event;

/// Several times the longest pause between the node's retries.
const PATIENCE: Duration = Duration::from_secs(120);

/// After this long without appends, no topic's settings call for another expiry, eviction or compaction.
const STILLNESS: Duration = Duration::from_secs(10);

/// Waits until `obstacle` has none to tell of.
pub async fn eventually(mut obstacle: impl AsyncFnMut() -> Option<String>) {
    let deadline = now() + PATIENCE;
    while let Some(obstacle) = obstacle().await {
        assert!(now() < deadline, "long after the last fault, {obstacle}");
        sleep(Duration::from_millis(500)).await;
    }
}

pub async fn drain(node: &Node) {
    node.engine().begin_drain().await.expect("the node runs");
    eventually(async || {
        let drain = node.engine().drain().await.expect("the node runs").expect("a drain has begun");
        (!drain.is_done()).then(|| format!("the bucket is behind: {drain:?}"))
    })
    .await;
    for topic in node.engine().catalog().topics().filter(|topic| topic.settings.offloads()) {
        for id in topic.partition_ids() {
            let Bounds { start, end, .. } = look_at(node, id).await.expect("the partition exists");
            let offloaded_end = node.model.borrow_mut().partition(id).offloaded_end;
            assert!(start == end || offloaded_end == end.0, "a drain leaves {id} offloaded only to {offloaded_end}");
        }
    }
}

pub async fn judge(machine: &Machine, node: &Node) {
    let partitions = node.model.borrow().partitions();
    for &id in &partitions {
        eventually(async || (!append_to(node, id).await).then(|| format!("{id} takes no append"))).await;
    }
    mend_all(node).await;
    drain(node).await;
    eventually(async || remains_of_deleted(machine, node)).await;
    for &id in &partitions {
        read_whole(node, id).await;
    }
    if one_in(3) {
        find_and_mend_new_damage(machine, node).await;
        for &id in &partitions {
            read_whole(node, id).await;
        }
    }
}

/// With no grace, so that anything that has been left behind is a finding.
async fn check(node: &Node) -> Report {
    let scope = Scope { is_deep: true, grace: Duration::ZERO, ..Scope::default() };
    let report = node.engine().check(scope).await.expect("the check runs");
    assert!(report.foreign.is_empty(), "the node has left files that it does not know: {report:?}");
    report
}

async fn repair(node: &Node, accepts_loss: bool) -> Repair {
    let scope = Scope { is_deep: true, grace: Duration::from_secs(5), ..Scope::default() };
    let repair = node.engine().repair(scope, Consent { acts: true, accepts_loss }).await.expect("the repair runs");
    note_steps(&repair, Event::Mended);
    for step in repair.steps.iter().filter(|step| step.outcome == Outcome::Done) {
        for lost in &step.lost {
            let id = step.finding.partition.expect("offsets are a partition's");
            node.model.borrow_mut().partition(id).give_up(id, lost.start.0..lost.end.0);
        }
    }
    repair
}

/// A repair is for what the faults explain. All else the node has to put right by itself.
async fn mend_all(node: &Node) {
    eventually(async || {
        let report = check(node).await;
        match false_alarm(node, &report) {
            _ if report.is_clean() => None,
            Some(finding) => Some(format!("the check finds {finding:?}")),
            None => Some(format!("a repair ends as {:?}", repair(node, true).await)),
        }
    })
    .await;
    node.model.borrow_mut().mark_sound();
}

async fn find_and_mend_new_damage(machine: &Machine, node: &Node) {
    sleep(STILLNESS).await;
    let planted = machine.rot_harmlessly(node).await;
    let report = check(node).await;
    let found = BTreeSet::from_iter(report.findings.iter().map(|finding| finding.place.clone()));
    assert_eq!(found, planted, "the check finds other damage than was done: {report:?}");
    let repair = repair(node, false).await;
    assert!(repair.after.is_clean(), "a repair leaves what it could mend: {repair:?}");
}

fn remains_of_deleted(machine: &Machine, node: &Node) -> Option<String> {
    let deleted = Vec::from_iter(node.model.borrow().deleted().map(|id| id.to_string()));
    let mut places = machine.files().into_iter().chain(machine.bucket.objects.keys());
    places.find(|place| deleted.iter().any(|id| place.contains(id))).map(|place| format!("a deleted topic has {place}"))
}
