//! The end of a history. With the faults over, the node has to catch up by itself, and to hold all that it promised.

use std::time::Duration;

use firn_engine::Bounds;
use firn_io::{now, sleep};

use crate::clients::inspector::{false_alarm, strictest_scope};
use crate::clients::{append_to, look_at, read_whole};
use crate::machine::{Machine, Node};

/// Several times the longest pause between the node's retries.
const PATIENCE: Duration = Duration::from_secs(120);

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
    if !machine.shape.rots {
        drain(node).await;
    }
    if !node.model.borrow().has_leftovers {
        eventually(async || remains_of_deleted(machine, node)).await;
    }
    for &id in &partitions {
        read_whole(node, id).await;
    }
    eventually(async || {
        let report = node.engine().check(strictest_scope()).await.expect("the check runs");
        assert!(report.unchecked.is_empty() && report.foreign.is_empty(), "{report:?}");
        false_alarm(node, &report).map(|finding| format!("the check finds {finding:?}"))
    })
    .await;
}

fn remains_of_deleted(machine: &Machine, node: &Node) -> Option<String> {
    let deleted = Vec::from_iter(node.model.borrow().deleted().map(|id| id.to_string()));
    let mut places = machine.files().into_iter().chain(machine.bucket.objects.keys());
    places.find(|place| deleted.iter().any(|id| place.contains(id))).map(|place| format!("a deleted topic has {place}"))
}
