//! One session: its partitions, and which of them are worth reading.
//!
//! A partition whose consumer has caught up is *quiet*: it has a bell on the log, and costs nothing until that rings.
//! So the work of a fetch follows the partitions that have records, however many the session has.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use firn_engine::{Bell, Bounds};
use firn_kafka_wire::ByteString;
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchTopic, FetchedPartition};
use firn_records::TopicId;
use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_util::{FutureExt, StreamExt};

/// What a partition takes besides its topic's name: its entry, its bell, and its part of a fetch that reads them all.
const PARTITION_BYTES: usize = 640;
const SESSION_BYTES: usize = 1024;

/// A partition as a request names it.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Key {
    topic: ByteString,
    topic_id: TopicId,
    index: i32,
}

struct Entry {
    wanted: FetchPartition,
    /// The high watermark and the log start that the consumer was last sent.
    told: Option<(i64, i64)>,
    /// Only a quiet partition has one.
    bell: Option<Bell>,
}

pub(crate) struct Session {
    id: i32,
    /// Nobody else may use or end it.
    pub user: Option<String>,
    pub next_epoch: i32,
    pub uses_topic_ids: bool,
    entries: HashMap<Key, Entry>,
    /// The partitions that are not quiet, in the order that they are read.
    active: VecDeque<Key>,
    /// Those that the reply being made has records of. They go behind the others.
    served: Vec<Key>,
    name_bytes: usize,
    /// A bell rings once, so this holds at most one key for each.
    rung: (UnboundedSender<Key>, UnboundedReceiver<Key>),
}

impl Session {
    pub fn new(id: i32, user: Option<&str>, uses_topic_ids: bool) -> Self {
        let (entries, active, served, name_bytes) = Default::default();
        Self {
            id,
            user: user.map(str::to_owned),
            next_epoch: 0,
            uses_topic_ids,
            entries,
            active,
            served,
            name_bytes,
            rung: unbounded(),
        }
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn memory_bytes(&self) -> usize {
        SESSION_BYTES + self.entries.len() * PARTITION_BYTES + self.name_bytes
    }

    /// Takes in a request's changes.
    pub fn update(&mut self, request: &FetchRequest) {
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
        for asked in &request.topics {
            // A copy, or the session would keep the whole request.
            let topic = ByteString::from(&*asked.topic);
            for wanted in &asked.partitions {
                let key = Key { topic: topic.clone(), topic_id: asked.topic_id, index: wanted.partition };
                match self.entries.get_mut(&key) {
                    Some(entry) => {
                        entry.wanted = wanted.clone();
                        self.activate(key);
                    }
                    None => {
                        self.name_bytes += topic.len();
                        self.entries.insert(key.clone(), Entry { wanted: wanted.clone(), told: None, bell: None });
                        self.active.push_back(key);
                    }
                }
            }
        }
        for forgotten in &request.forgotten_topics_data {
            for &index in &forgotten.partitions {
                let key = Key { topic: forgotten.topic.clone(), topic_id: forgotten.topic_id, index };
                self.name_bytes -= self.entries.remove(&key).map_or(0, |_| key.topic.len());
            }
        }
        if !request.forgotten_topics_data.is_empty() {
            self.active.retain(|key| self.entries.contains_key(key));
            self.entries.shrink_to(2 * self.entries.len());
            self.active.shrink_to(2 * self.entries.len());
        }
    }

    fn activate(&mut self, key: Key) {
        if self.entries.get_mut(&key).is_some_and(|entry| entry.bell.take().is_some()) {
            self.active.push_back(key);
        }
    }

    /// Completes once a quiet partition has changed.
    pub async fn until_rung(&mut self) {
        let key = self.rung.1.next().await.expect("the session holds a sender");
        self.activate(key);
    }

    /// The partitions to read.
    pub fn active_topics(&mut self) -> Vec<FetchTopic> {
        while self.until_rung().now_or_never().is_some() {}
        let mut topics: Vec<FetchTopic> = Vec::new();
        for key in &self.active {
            let wanted = self.entries[key].wanted.clone();
            match topics.last_mut().filter(|last| last.topic_id == key.topic_id && last.topic == key.topic) {
                Some(last) => last.partitions.push(wanted),
                None => topics.push(FetchTopic {
                    topic: key.topic.clone(),
                    topic_id: key.topic_id,
                    partitions: vec![wanted],
                }),
            }
        }
        topics
    }

    /// Takes note of what was read of the first active partition. Returns whether the consumer needs to hear of it,
    /// and its bell if it has become quiet. Each is noted in its turn, and then [`Self::end_reply`] is called.
    pub fn note(&mut self, fetched: &FetchedPartition, bounds: Option<Bounds>) -> (bool, Option<Bell>) {
        let key = self.active.pop_front().expect("it was active when it was read");
        let entry = self.entries.get_mut(&key).expect("an active partition has an entry");
        let landmarks = Some((fetched.high_watermark, fetched.log_start_offset));
        let is_news = std::mem::replace(&mut entry.told, landmarks) != landmarks;
        if bounds.is_none_or(|bounds| entry.wanted.fetch_offset < bounds.end.0 as i64) {
            let has_records = fetched.records.size_bytes() > 0;
            if has_records {
                self.served.push(key)
            } else {
                self.active.push_back(key)
            }
            return (is_news || fetched.error_code.is_error() || has_records, None);
        }
        let ring = self.rung.0.clone();
        entry.bell = Some(Arc::new(move || drop(ring.unbounded_send(key.clone()))));
        (is_news, entry.bell.clone())
    }

    /// Sends the partitions that were served to the back, so that byte limits starve none.
    pub fn end_reply(&mut self) {
        self.active.extend(std::mem::take(&mut self.served));
    }
}
