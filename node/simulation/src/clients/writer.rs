//! Producers, plain and idempotent.

use firn_engine::{Append, AppendError, LogAppendError};
use firn_records::PartitionId;
use futures_util::future::join_all;

use super::any_partition;
use crate::chance::one_in;
use crate::machine::Node;
use crate::model::{Producer, Sent};
use crate::tally::{Event, note};

/// A few batches at once.
pub async fn write(node: &Node) {
    let partitions = Vec::from_iter((0..fastrand::u8(1..=2)).filter_map(|_| any_partition(node)));
    join_all(partitions.into_iter().map(async |id| {
        let is_busy = node.model.borrow_mut().partition(id).producer.is_busy;
        if is_busy || one_in(2) { append_plainly(node, id).await } else { append_to(node, id).await }
    }))
    .await;
}

async fn append_plainly(node: &Node, id: PartitionId) -> bool {
    let sent = Sent::new(node.shape.max_value_bytes, None);
    node.model.borrow_mut().partition(id).send(&sent);
    let is_acknowledged = send(node, id, &sent).await;
    if !is_acknowledged {
        node.model.borrow_mut().partition(id).refuse(&sent);
    }
    is_acknowledged
}

/// Has the partition's idempotent producer take its next step. Returns whether the batch was acknowledged.
pub async fn append_to(node: &Node, id: PartitionId) -> bool {
    let with_producer = |change: &dyn Fn(&mut Producer)| change(&mut node.model.borrow_mut().partition(id).producer);
    with_producer(&|producer| producer.is_busy = true);
    let is_acknowledged = match next_batch(node, id).await {
        Some(sent) => send(node, id, &sent).await,
        None => false,
    };
    with_producer(&|producer| {
        producer.is_busy = false;
        producer.last = producer.unanswered.take_if(|_| is_acknowledged).or(producer.last.take());
    });
    is_acknowledged
}

/// Also an answer can be lost, so the last batch goes again now and then.
async fn next_batch(node: &Node, id: PartitionId) -> Option<Sent> {
    let Producer { id: producer_id, unanswered, last, .. } = node.model.borrow_mut().partition(id).producer.clone();
    if let Some(again) = unanswered.or(last.filter(|_| one_in(6))) {
        note(Event::Resent, format_args!("{id} {:?}", again.stamp));
        return Some(again);
    }
    let producer_id = match producer_id {
        Some(known) => known,
        None => {
            let new = node.engine().new_producer_id().await.ok()?;
            assert!(node.model.borrow_mut().producer_ids.insert(new), "producer id {new} is handed out twice");
            new
        }
    };
    let mut model = node.model.borrow_mut();
    let partition = model.partition(id);
    let sent = Sent::new(node.shape.max_value_bytes, Some((producer_id, partition.producer.next_sequence)));
    partition.send(&sent);
    partition.producer.id = Some(producer_id);
    partition.producer.next_sequence += sent.records.len() as i32;
    partition.producer.unanswered = Some(sent.clone());
    Some(sent)
}

async fn send(node: &Node, id: PartitionId, sent: &Sent) -> bool {
    let batch = sent.batch();
    let size_bytes = batch.size_bytes();
    let outcomes = node.engine().append(vec![Append { partition: id, batch }], size_bytes).await;
    let (outcome, mut model) = (outcomes.expect("the shards run")[0], node.model.borrow_mut());
    match outcome {
        Ok(appended) => {
            note(Event::Acknowledged, format_args!("{id} at {} {:?}", appended.base_offset, sent.stamp));
            model.partition(id).acknowledge(id, sent, appended.base_offset.0);
        }
        Err(AppendError::Log(LogAppendError::DiskFull)) => note(Event::RefusedForSpace, id),
        Err(AppendError::Log(LogAppendError::Stopping)) => {}
        Err(AppendError::UnknownPartition) => model.see_unknown(id),
        Err(error) => panic!("{id} refuses a sound batch: {error}"),
    }
    outcome.is_ok()
}
