//! Consumers, of old records and of new ones.

use std::collections::BTreeMap;

use firn_engine::{Bounds, Read, ReadError, ReadLimits};
use firn_io::now;
use firn_records::{Offset, PartitionId};
use firn_store::Store;
use firn_tier::RemoteView;

use super::any_partition;
use crate::chance::{one_in, one_of, up_to_ms};
use crate::machine::Node;
use crate::model::Record;
use crate::tally::{Event, note};
use crate::verdict::eventually;

/// `None` if the partition is gone.
pub async fn look_at(node: &Node, id: PartitionId) -> Option<Bounds> {
    let known_end = node.model.borrow_mut().partition(id).end;
    let holdings = node.engine().holdings(vec![id]).await.expect("the shards run").remove(0);
    let Some(holdings) = holdings else {
        node.model.borrow_mut().see_unknown(id);
        return None;
    };
    if !node.model.borrow().is_superseded {
        require_committed(node, id, holdings.bounds).await;
    }
    let mut model = node.model.borrow_mut();
    model.partition(id).see_bounds(id, holdings.bounds, known_end);
    model.partition(id).see_offloaded(id, holdings.remote.map_or(0, |offsets| offsets.end.0));
    Some(holdings.bounds)
}

/// A local copy goes only once the head has the remote one, and that one only once the head has dropped it. This looks
/// past the network, and so takes no time.
async fn require_committed(node: &Node, id: PartitionId, Bounds { start, local, .. }: Bounds) {
    let Some(topic) = node.engine().catalog().topic_by_id(id.topic).cloned() else { return };
    let (objects, folder) = (&node.bucket.objects, id.folder(&topic.name));
    let head = RemoteView::from_bucket(objects, id, folder.clone()).await;
    let committed = head.expect("the objects are there").expect("the head is sound").offsets();
    assert!(
        start == local || committed.as_ref().is_some_and(|offsets| offsets.start <= start && local <= offsets.end),
        "offsets {start} to {local} of {id} are evicted, and the bucket's head has {committed:?}"
    );
    let Some(committed) = committed else { return };
    let (listed, first) =
        (objects.list_all(&format!("{folder}/")).await, format!("{folder}/{:020}.", committed.start.0));
    assert!(
        listed.is_ok_and(|entries| entries.iter().any(|it| it.key.ends_with(".manifest") && it.key < first)),
        "the oldest of {committed:?} of {id} is deleted, and the bucket's head still has it"
    );
}

/// A few reads in a row, from anywhere.
pub async fn browse(node: &Node) {
    let Some(id) = any_partition(node) else { return };
    let Some(Bounds { start, end, .. }) = look_at(node, id).await else { return };
    let mut offset = if one_in(4) { end.0 } else { fastrand::u64(start.0..=end.0) };
    for _ in 0..fastrand::u8(1..=3) {
        offset = read(node, id, offset, one_of(&[1, 3000, 20_000])).await.1;
    }
}

/// Reads to the end, which has to be possible.
pub async fn read_whole(node: &Node, id: PartitionId) {
    let end = look_at(node, id).await.expect("the partition exists").end.0;
    let (mut offset, mut last_of_key) = (0, BTreeMap::new());
    eventually(async || {
        while offset < end {
            let (records, next) = read(node, id, offset, 1 << 20).await;
            last_of_key.extend(records.into_iter().map(|(offset, record)| (record.key, offset)));
            if std::mem::replace(&mut offset, next) == next {
                return Some(format!("offset {offset} of {id} cannot be read"));
            }
        }
        None
    })
    .await;
    node.model.borrow_mut().partition(id).see_last_of_each_key(id, &last_of_key);
}

/// Returns the records, and where to go on.
async fn read(node: &Node, id: PartitionId, offset: u64, max_bytes: usize) -> (Vec<(u64, Record)>, u64) {
    let known_end = node.model.borrow_mut().partition(id).end;
    let limits = ReadLimits { max_bytes, min_bytes: 1, deadline: now() + up_to_ms(200), memory: &node.reply_memory };
    let reads = [Read { partition: id, offset: Offset(offset), max_bytes }];
    match node.engine().read(&reads, limits).await.expect("the shards run").0.remove(0) {
        Ok(fetched) => {
            let mut model = node.model.borrow_mut();
            model.partition(id).see_bounds(id, fetched.bounds, known_end);
            if !fetched.batches.is_empty() {
                let event = if offset < fetched.bounds.local.0 { Event::RemoteRead } else { Event::LocalRead };
                note(event, format_args!("{id} at {offset}"));
            }
            return model.partition(id).see_batches(id, offset, &fetched.batches);
        }
        Err(ReadError::OutOfRange(bounds)) => {
            node.model.borrow_mut().partition(id).see_bounds(id, bounds, known_end);
            assert!(offset < bounds.start.0, "offset {offset} of {id} is out of {bounds:?}");
            return (Vec::new(), bounds.start.0);
        }
        Err(ReadError::UnknownPartition) => node.model.borrow_mut().see_unknown(id),
        Err(ReadError::Unavailable(reason)) => {
            let is_local = look_at(node, id).await.is_some_and(|bounds| offset >= bounds.local.0);
            assert!(!is_local, "offset {offset} of {id} is local, and is not served: {reason}");
            note(Event::UnavailableRead, reason);
        }
        // The new node may have expired those records.
        Err(ReadError::Damaged(_)) if node.model.borrow().is_superseded => {}
        Err(ReadError::Damaged(reason)) => {
            return (Vec::new(), node.model.borrow_mut().partition(id).see_damage(id, offset, &reason));
        }
    }
    (Vec::new(), offset)
}
