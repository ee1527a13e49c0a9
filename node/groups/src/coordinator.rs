//! One shard's groups, with their timers and their memory. It does no I/O: it is told the time, and lists its writes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use firn_catalog::Catalog;
use firn_io::Moment;
use firn_metrics::{Counted, Limit};

use crate::context::Context;
use crate::error::GroupError;
use crate::group::{Group, Protocol, group_bytes};
use crate::metrics::Metrics;
use crate::service::Options;
use crate::stored::{self, Write};

/// After a warning, so that clients cannot flood the log.
const SILENCE: Duration = Duration::from_secs(10);
const QUOTED_ID_CHARS: usize = 100;

pub struct Coordinator {
    pub(crate) context: Context,
    pub(crate) groups: BTreeMap<Rc<str>, Group>,
    /// Over all shards.
    pub(crate) group_limit: Limit,
    silent_until: Moment,
    /// No later than anything is due in each group. A renewed session leaves its timer as it was.
    timers: BTreeSet<(Moment, Rc<str>)>,
    next_expiry: Moment,
    /// In the order in which they must be stored.
    pub(crate) writes: Vec<Write>,
}

impl Coordinator {
    pub(crate) fn new(
        options: &Options,
        group_limit: Limit,
        limit_bytes: usize,
        catalog: Rc<Catalog>,
        now: Moment,
        wall_ms: i64,
    ) -> Self {
        let context = Context {
            settings: options.settings.clone(),
            metrics: Metrics::new(&options.metrics),
            embedded: options.embedded,
            now,
            wall_ms,
            catalog,
            catalog_number: 0,
            is_disk_full: false,
            limit_bytes,
            used_bytes: 0,
            lasting_bytes: 0,
            claimed_bytes: 0,
            is_touched: false,
        };
        let next_expiry = now + options.settings.retention_check.duration();
        Self {
            context,
            groups: BTreeMap::new(),
            group_limit,
            silent_until: now,
            timers: BTreeSet::new(),
            next_expiry,
            writes: Vec::new(),
        }
    }

    /// Takes in a table's groups, whatever their number and their memory. Every session starts afresh.
    pub(crate) fn load(&mut self, records: &firn_engine::Records) -> Result<(), String> {
        for (id, group) in stored::load(records, &self.context)? {
            let counted = self.group_limit.overdraw();
            self.add(&id, group, counted);
            self.change(&id, |group, context| {
                drop_deleted_topics(group, context);
                if let Protocol::Consumer(consumer) = &mut group.protocol {
                    let limit_bytes = std::mem::replace(&mut context.limit_bytes, usize::MAX);
                    consumer.retarget(false, context);
                    context.limit_bytes = limit_bytes;
                }
                context.is_touched = true;
            });
        }
        Ok(())
    }

    /// The topics as this coordinator knows them.
    pub fn catalog(&self) -> &Rc<Catalog> {
        &self.context.catalog
    }

    pub fn group(&self, id: &str) -> Option<&Group> {
        self.groups.get(id)
    }

    pub fn groups(&self) -> impl Iterator<Item = (&str, &Group)> {
        self.groups.iter().map(|(id, group)| (&**id, group))
    }

    pub(crate) fn next_deadline(&self) -> Option<Moment> {
        let expiry = (!self.groups.is_empty()).then_some(self.next_expiry);
        self.timers.first().map(|(deadline, _)| *deadline).into_iter().chain(expiry).min()
    }

    pub(crate) fn pass_time(&mut self, now: Moment, wall_ms: i64) {
        (self.context.now, self.context.wall_ms) = (now, wall_ms);
        let due: Vec<_> = self.timers.iter().take_while(|(deadline, _)| *deadline <= now).cloned().collect();
        for (_, id) in due {
            self.change(&id, |group, context| {
                context.is_touched = true;
                match &mut group.protocol {
                    Protocol::Classic(classic) => classic.pass_time(context),
                    Protocol::Consumer(consumer) => consumer.pass_time(context),
                }
            });
        }
        if self.next_expiry <= now {
            self.next_expiry = now + self.context.settings.retention_check.duration();
            for id in self.ids() {
                self.change(&id, |group, context| group.expire_offsets(context));
                if self.groups[&id].is_unused() {
                    self.remove(&id);
                }
            }
        }
    }

    /// Targets follow at each group's next heartbeat.
    pub(crate) fn see_catalog(&mut self, catalog: Rc<Catalog>) {
        if Rc::ptr_eq(&catalog, &self.context.catalog) {
            return;
        }
        let old = std::mem::replace(&mut self.context.catalog, catalog);
        self.context.catalog_number += 1;
        if old.topics().any(|topic| self.context.catalog.topic_by_id(topic.id).is_none()) {
            for id in self.ids() {
                self.change(&id, |group, context| drop_deleted_topics(group, context));
            }
        }
    }

    fn ids(&self) -> Vec<Rc<str>> {
        self.groups.keys().cloned().collect()
    }

    /// Warns of a refusal, as most replies can carry no more than a code.
    fn count_new(&mut self, id: &str) -> Result<Counted, GroupError> {
        let counted = self.group_limit.try_take();
        if counted.is_none() && self.silent_until <= self.context.now {
            self.silent_until = self.context.now + SILENCE;
            let quoted: String = id.chars().take(QUOTED_ID_CHARS).collect();
            tracing::warn!("refused the new group {quoted:?}: {}", GroupError::TooManyGroups);
        }
        counted.ok_or(GroupError::TooManyGroups)
    }

    fn add(&mut self, id: &str, group: Group, counted: Counted) {
        self.groups.insert(id.into(), Group { _counted: Some(counted), ..group });
        self.context.metrics.groups.add(1);
    }

    /// Every change to a group goes through here, so that it is stored, charged and timed. `None` if there is no group.
    pub(crate) fn change<T>(&mut self, id: &str, change: impl FnOnce(&mut Group, &mut Context) -> T) -> Option<T> {
        let (group, context) = (self.groups.get_mut(id)?, &mut self.context);
        let (old, outcome) = (group.booked, change(group, context));
        if context.is_touched
            && let Protocol::Consumer(consumer) = &mut group.protocol
            && let Some(classic) = consumer.downgrade(context)
        {
            // The members' records go before their group's is replaced.
            stored::save(id, group, &mut self.writes);
            group.protocol = Protocol::Classic(classic);
        }
        if std::mem::take(&mut context.is_touched) {
            (group.booked.protocol_bytes, group.booked.deadline) = match &group.protocol {
                Protocol::Classic(classic) => (classic.size_bytes(), classic.next_deadline()),
                Protocol::Consumer(consumer) => (consumer.size_bytes(id.len()), consumer.next_deadline()),
            };
        }
        group.booked.members = group.members();
        if old.members > 0 && group.is_empty() {
            group.emptied_ms = context.wall_ms;
        }
        let memberless_bytes = group_bytes(id) + group.offsets.size_bytes(id.len());
        group.booked.total_bytes = memberless_bytes + group.booked.protocol_bytes;
        group.booked.lasting_bytes = if group.offsets.is_empty() { 0 } else { memberless_bytes };
        stored::save(id, group, &mut self.writes);

        let new = group.booked;
        (context.used_bytes, context.claimed_bytes) = (context.used_bytes + new.total_bytes - old.total_bytes, 0);
        context.lasting_bytes = context.lasting_bytes + new.lasting_bytes - old.lasting_bytes;
        context.metrics.memory_bytes.set(context.used_bytes as i64);
        context.metrics.members.add(new.members as i64 - old.members as i64);
        if new.deadline != old.deadline {
            let (id, _) = self.groups.get_key_value(id)?;
            old.deadline.map(|deadline| self.timers.remove(&(deadline, id.clone())));
            self.timers.extend(new.deadline.map(|deadline| (deadline, id.clone())));
        }
        Some(outcome)
    }

    /// As [`Self::change`], but makes the group if need be, and keeps it only if something came of that.
    pub(crate) fn change_or_create<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Group, &mut Context) -> Result<T, GroupError>,
    ) -> Result<T, GroupError> {
        let is_new = !self.groups.contains_key(id);
        if is_new {
            let counted = self.count_new(id)?;
            self.context.claim(group_bytes(id))?;
            self.add(id, Group::default(), counted);
        }
        let outcome = self.change(id, change).expect("the group exists");
        if is_new && self.groups[id].is_unused() {
            self.forget(id);
        }
        outcome
    }

    /// The group must have no members.
    pub(crate) fn remove(&mut self, id: &str) {
        self.change(id, |group, _| group.offsets.remove_where(|_, _| true));
        self.writes.push(stored::deletion(id));
        self.forget(id);
    }

    fn forget(&mut self, id: &str) {
        let Some((id, group)) = self.groups.remove_entry(id) else { return };
        group.booked.deadline.map(|deadline| self.timers.remove(&(deadline, id)));
        self.context.used_bytes -= group.booked.total_bytes;
        self.context.metrics.memory_bytes.set(self.context.used_bytes as i64);
        self.context.metrics.groups.add(-1);
    }
}

fn drop_deleted_topics(group: &mut Group, context: &Context) {
    let is_deleted = |topic| context.catalog.topic_by_id(topic).is_none();
    if group.offsets.topics().any(is_deleted) {
        group.offsets.remove_where(|partition, _| is_deleted(partition.topic));
    }
}
