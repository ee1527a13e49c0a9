//! Creates, alters and deletes topics.

use std::sync::Arc;

use firn_catalog::{Alteration, Change, Edit, NewTopic, Topic};
use firn_records::Offset;

use super::any_partition;
use crate::chance::{one_in, one_of};
use crate::machine::Node;
use crate::model::{DELETED, MARK_KEY, MAX_PARTITIONS, TopicModel, mark};
use crate::tally::{Event, note};

type Settings = Vec<(&'static str, String)>;

fn settings(pairs: &[(&'static str, &str)]) -> Settings {
    pairs.iter().map(|&(key, text)| (key, text.to_owned())).collect()
}

fn new_settings(node: &Node) -> Settings {
    let mut all = settings(match fastrand::u8(..12) {
        0 => &[],
        1 | 2 => {
            &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0.1"), ("delete.retention.ms", "1500")]
        }
        3 | 4 => &[("remote.storage.enable", "true")],
        5 | 6 => &[("remote.storage.enable", "true"), ("local.retention.bytes", "1"), ("offload.segment.bytes", "1")],
        _ => &[("remote.storage.enable", "true"), ("local.retention.bytes", "1")],
    });
    (0..fastrand::u8(..3)).for_each(|_| all.extend(other_settings(node)));
    all
}

/// The catalog refuses some of these for some topics.
fn other_settings(node: &Node) -> Settings {
    let segments = |count: u64| (count * node.shape.segment_bytes).to_string();
    match fastrand::u8(..12) {
        0 | 1 => settings(&[("retention.ms", one_of(&["2000", "6000", "-1"]))]),
        2 | 3 => vec![("retention.bytes", segments(one_of(&[1, 3, 8])))],
        4 => vec![("local.retention.bytes", segments(one_of(&[0, 2])))],
        5 => settings(&[("local.retention.ms", "1000")]),
        6 => settings(&[(one_of(&["segment.ms", "offload.max.lag.ms"]), "700")]),
        7 => vec![("offload.threshold.bytes", segments(2)), ("offload.deletion.lag.ms", "500".into())],
        8 => settings(&[("remote.storage.enable", "true"), ("cleanup.policy", "delete")]),
        9 => settings(&[("remote.storage.enable", "false"), ("remote.log.delete.on.disable", "true")]),
        10 => settings(&[("remote.log.copy.disable", one_of(&["true", "false"])), ("local.retention.bytes", "-2")]),
        _ => settings(&[("cleanup.policy", one_of(&["compact", "compact,delete"]))]),
    }
}

pub async fn change(node: &Node) {
    let live = node.model.borrow().live_topics();
    if live.len() < node.shape.max_topics {
        return create(node).await;
    }
    if node.shape.is_restless || one_in(12) {
        let number = one_of(&live);
        match fastrand::u8(..7) {
            0 => delete(node, number).await,
            1 => delete_records(node).await,
            _ => alter(node, number).await,
        }
    }
}

async fn create(node: &Node) {
    // Names come back, so that a new topic meets the remains of its namesake.
    let catalog = node.engine().catalog();
    let name = (0..).map(|place| format!("topic{place}")).find(|name| catalog.topic(name).is_none());
    let number = node.model.borrow().topics.len();
    node.model.borrow_mut().topics.push(TopicModel::default());
    let settings = new_settings(node).into_iter().chain([(MARK_KEY, mark(number, 1))]);
    let new = NewTopic {
        name: name.expect("names do not run out"),
        partitions: Some(one_of(&[1, 1, 2])),
        settings: settings.map(|(key, text)| (key.to_owned(), text)).collect(),
        is_partitioned: false,
    };
    make(node, number, 1, Change::Create(new), Event::Created).await;
}

async fn alter(node: &Node, number: usize) {
    let TopicModel { id, revision, partition_count, .. } = node.model.borrow().topics[number];
    let settings = other_settings(node).into_iter().chain([(MARK_KEY, mark(number, revision.sent + 1))]);
    let alteration = Alteration {
        edits: settings.map(|(key, text)| (key.to_owned(), Edit::Set(text))).collect(),
        partitions: (partition_count < MAX_PARTITIONS && one_in(4)).then_some(partition_count + 1),
        ..Alteration::default()
    };
    let change = Change::Alter(id.expect("the topic exists"), alteration);
    make(node, number, revision.sent + 1, change, Event::Altered).await;
}

async fn delete(node: &Node, number: usize) {
    let id = node.model.borrow().topics[number].id.expect("the topic exists");
    make(node, number, DELETED, Change::Delete(id), Event::Deleted).await;
}

async fn delete_records(node: &Node) {
    let Some(id) = any_partition(node) else { return };
    let before = fastrand::u64(..=node.model.borrow_mut().partition(id).end);
    {
        let mut model = node.model.borrow_mut();
        let deleted_before = &mut model.partition(id).retention.deleted_before;
        *deleted_before = before.max(*deleted_before);
    }
    let outcomes = node.engine().expire_before(vec![(id, Some(Offset(before)))]).await;
    if let Ok([Ok(start)]) = outcomes.as_deref() {
        assert!(start.0 >= before, "{id} starts at {start} after the deletion of all before {before}");
        note(Event::Truncated, format_args!("{id} before {before}"));
    }
}

/// `None` if the node is stopping or the catalog refuses.
async fn ask(node: &Node, change: &Change, is_trial: bool) -> Option<Arc<Topic>> {
    node.engine().change_topics(vec![change.clone()], is_trial).await.ok()?.remove(0).ok()
}

async fn make(node: &Node, number: usize, revision: u64, change: Change, event: Event) {
    // The trial tells which settings the topic may have from now on, also if no answer ever comes.
    let Some(planned) = ask(node, &change, true).await else { return };
    {
        let model = &mut node.model.borrow_mut().topics[number];
        model.revision.sent = revision;
        model.partitions.iter_mut().for_each(|partition| partition.retention.allow(&planned.settings));
    }
    let Some(topic) = ask(node, &change, false).await else { return };
    let model = &mut node.model.borrow_mut().topics[number];
    model.revision.acknowledged = revision;
    model.learn(&topic);
    note(event, format_args!("{number} {} {change:?}", topic.id));
}
