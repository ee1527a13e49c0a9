use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use firn_catalog::{Catalog, Change, NewTopic};
use firn_engine::{Records, Table};
use firn_io::Moment;
use firn_records::{PartitionId, TopicId};
use firn_settings::Settings;

use crate::*;

pub const GROUP: &str = "group";
pub const OUTSIDER: Caller = Caller { member_id: "", instance_id: None, epoch: -1 };

pub struct Rig {
    pub coordinator: Coordinator,
    pub tables: BTreeMap<Table, Records>,
    pub options: Options,
    topics: u8,
}

/// An offer is a topic's name, and an assignment the indexes of partitions of `a`, or else a member's id.
pub fn options() -> Options {
    let embedded = Embedded {
        read_topics: |metadata| Some(vec![str::from_utf8(metadata).ok()?]),
        read_owned: |_, _| Some(Partitions::new()),
        read_assignment: |indexes, catalog| {
            indexes.iter().map(|index| catalog.topic("a")?.partition((*index).into())).collect()
        },
        write_assignment: |partitions, _| partitions.iter().map(|partition| partition.index as u8).collect(),
    };
    Options { settings: Default::default(), metrics: Default::default(), embedded }
}

pub fn commit(partition: PartitionId, offset: i64) -> Commit<'static> {
    Commit { partition, offset, leader_epoch: 7, metadata: "note", retention_ms: None }
}

pub fn join(member_id: &str) -> Join {
    Join {
        member_id: member_id.into(),
        session_ms: 10_000,
        rebalance_ms: 30_000,
        protocol_type: "consumer".into(),
        offers: vec![Offer { name: "range".into(), metadata: "a".into() }],
        ..Default::default()
    }
}

pub fn caller(joined: &Joined) -> Caller<'_> {
    Caller { member_id: &joined.member_id, instance_id: None, epoch: joined.generation }
}

#[track_caller]
pub fn answered<T>(mut waiting: Waiting<T>) -> Result<T, GroupError> {
    waiting.try_recv().unwrap().expect("an answer")
}

impl Rig {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let mut options = options();
        settings.iter().for_each(|(key, text)| assert_eq!(options.settings.set(key, text), Ok(true)));
        let (catalog, _) = Catalog::load(&Records::new(), Default::default(), Default::default()).unwrap();
        let coordinator =
            Coordinator::new(&options, options.declare_limit(), 64 << 20, Rc::new(catalog), Moment::default(), 0);
        Self { coordinator, tables: BTreeMap::new(), options, topics: 0 }
    }

    pub fn change(&mut self, change: Change) -> Vec<PartitionId> {
        let mut catalog = Catalog::clone(self.coordinator.catalog());
        self.topics += 1;
        let topic = catalog.change(change, TopicId([self.topics; 16])).unwrap();
        self.coordinator.see_catalog(Rc::new(catalog));
        topic.partition_ids().collect()
    }

    pub fn create(&mut self, name: &str, partitions: u32) -> Vec<PartitionId> {
        self.change(Change::Create(NewTopic { name: name.into(), partitions: Some(partitions), ..Default::default() }))
    }

    /// Topics of one partition, named `t0` and so on.
    pub fn create_many(&mut self, count: u32) {
        let mut catalog = Catalog::clone(self.coordinator.catalog());
        for number in 0..count {
            let topic = NewTopic { name: format!("t{number}"), partitions: Some(1), ..Default::default() };
            catalog.change(Change::Create(topic), TopicId((u128::from(number) + 1).to_be_bytes())).unwrap();
        }
        self.coordinator.see_catalog(Rc::new(catalog));
    }

    /// Stops at each deadline on the way, as the timer does.
    pub fn pass(&mut self, duration_ms: u64) {
        let end = self.coordinator.context.now + Duration::from_millis(duration_ms);
        while self.coordinator.context.now < end {
            let now = self.coordinator.next_deadline().map_or(end, |deadline| deadline.min(end));
            self.coordinator.pass_time(now, (now - Moment::default()).as_millis() as i64);
        }
    }

    pub fn save(&mut self) {
        for write in self.coordinator.writes.drain(..) {
            let records = self.tables.entry(write.table).or_default();
            match write.value {
                Some(value) => records.insert(write.key, value),
                None => records.remove(&write.key),
            };
        }
    }

    pub fn restart(&mut self) {
        self.save();
        let (old, limit) = (&self.coordinator.context, self.coordinator.group_limit.clone());
        self.coordinator =
            Coordinator::new(&self.options, limit, old.limit_bytes, old.catalog.clone(), old.now, old.wall_ms);
        self.tables.values().for_each(|records| self.coordinator.load(records).unwrap());
    }

    pub fn state(&self) -> &'static str {
        self.coordinator.group(GROUP).map_or("Dead", Group::state)
    }

    pub fn offset(&self, partition: PartitionId) -> Option<i64> {
        Some(self.coordinator.group(GROUP)?.offsets.get(partition)?.offset)
    }

    /// A leader assigns each member its own id.
    pub fn sync(&mut self, joined: &Joined) -> Result<Waiting<Synced>, GroupError> {
        let assignments = joined.members.iter().map(|member| (&*member.id, member.id.as_bytes())).collect();
        self.coordinator.sync(GROUP, Sync { caller: caller(joined), protocol_type: None, protocol: None, assignments })
    }

    /// Brings a classic group to its first stable generation. The first member leads.
    pub fn form(&mut self, joins: Vec<Join>) -> Vec<Joined> {
        let waits: Vec<_> = joins.into_iter().map(|join| self.coordinator.join(GROUP, join).unwrap()).collect();
        self.pass(6000);
        let members: Vec<_> = waits.into_iter().map(|waiting| answered(waiting).unwrap()).collect();
        for member in &members {
            assert_eq!(answered(self.sync(member).unwrap()).unwrap().assignment, member.member_id);
        }
        members
    }
}
