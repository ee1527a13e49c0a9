//! A group: its members, under whichever protocol, and its offsets.

use std::collections::BTreeSet;

use firn_io::Moment;
use firn_metrics::Counted;

use crate::classic::{CONSUMER_TYPE, Classic, Phase};
use crate::consumer::Consumer;
use crate::context::Context;
use crate::offsets::Offsets;

const GROUP_BYTES: usize = 2048;

pub enum Protocol {
    Classic(Classic),
    Consumer(Consumer),
}

#[derive(Default)]
pub struct Group {
    pub protocol: Protocol,
    pub offsets: Offsets,
    /// When its last member left.
    pub(crate) emptied_ms: i64,
    pub(crate) booked: Booked,
    /// Its part of `max.groups`, once a coordinator has it.
    pub(crate) _counted: Option<Counted>,
}

/// What the coordinator's totals and timers hold for a group.
#[derive(Clone, Copy, Default)]
pub(crate) struct Booked {
    pub protocol_bytes: usize,
    pub total_bytes: usize,
    pub lasting_bytes: usize,
    pub members: usize,
    pub deadline: Option<Moment>,
}

impl Default for Protocol {
    fn default() -> Self {
        Self::Classic(Classic::default())
    }
}

pub(crate) fn group_bytes(id: &str) -> usize {
    GROUP_BYTES + 2 * id.len()
}

impl Group {
    pub fn state(&self) -> &'static str {
        match &self.protocol {
            Protocol::Classic(classic) => classic.state(),
            Protocol::Consumer(consumer) => consumer.state(),
        }
    }

    pub fn protocol_type(&self) -> &str {
        match &self.protocol {
            Protocol::Classic(classic) => &classic.protocol_type,
            Protocol::Consumer(_) => CONSUMER_TYPE,
        }
    }

    /// No less than a description of its members takes.
    pub fn members_bytes(&self) -> usize {
        self.booked.protocol_bytes
    }

    pub(crate) fn members(&self) -> usize {
        match &self.protocol {
            Protocol::Classic(classic) => classic.members.len(),
            Protocol::Consumer(consumer) => consumer.members.len(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members() == 0
    }

    /// There is nothing to keep it for.
    pub(crate) fn is_unused(&self) -> bool {
        let expects_members = matches!(&self.protocol, Protocol::Classic(classic) if !classic.pending.is_empty());
        self.is_empty() && self.offsets.is_empty() && !expects_members
    }

    pub(crate) fn expire_offsets(&mut self, context: &Context) {
        if matches!(&self.protocol, Protocol::Classic(it) if !matches!(it.phase, Phase::Empty | Phase::Stable)) {
            return;
        }
        let idle_since_ms = if self.is_empty() { self.emptied_ms } else { 0 };
        let Some(subscribed) = self.protocol.subscribed(context) else { return };
        let retention_ms = i64::from(context.settings.retention_minutes) * 60_000;
        self.offsets.remove_where(|partition, committed| {
            let usual_ms = committed.commit_ms.max(idle_since_ms).saturating_add(retention_ms);
            let is_used =
                || context.catalog.topic_by_id(partition.topic).is_some_and(|it| subscribed.contains(&*it.name));
            committed.expire_ms.unwrap_or(usual_ms) <= context.wall_ms && !is_used()
        });
    }
}

impl Protocol {
    /// `None` if that cannot be known.
    pub(crate) fn subscribed(&self, context: &Context) -> Option<BTreeSet<&str>> {
        match self {
            Self::Classic(classic) => classic.subscribed(context),
            Self::Consumer(consumer) => consumer.subscribed(),
        }
    }
}
