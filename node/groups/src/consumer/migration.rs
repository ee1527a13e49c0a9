//! Turning a group that has members from one protocol to the other.

use super::{Consumer, ConsumerMember, Guest, Partitions, Profile};
use crate::classic::{CONSUMER_TYPE, Classic, ClassicMember, Phase};
use crate::context::Context;

impl Consumer {
    /// Every member becomes a guest with the partitions that it has. `None` if those cannot be known.
    pub(crate) fn upgraded(classic: &Classic, context: &Context) -> Option<Self> {
        let mut group = Self { epoch: classic.generation.max(1), ..Default::default() };
        for (id, old) in &classic.members {
            let offer = old.offers.first().filter(|_| classic.protocol_type == CONSUMER_TYPE)?;
            let metadata = classic.protocol.as_ref().and_then(|name| old.metadata(name)).unwrap_or(&offer.metadata);
            let owned = match old.assignment.is_empty() {
                true => (context.embedded.read_owned)(metadata, &context.catalog)?,
                false => (context.embedded.read_assignment)(&old.assignment, &context.catalog)?,
            };
            let target: Partitions = &owned - &group.held;
            let profile = Profile {
                instance_id: old.instance_id.clone(),
                client: old.client.clone(),
                topics: (context.embedded.read_topics)(metadata)?.into_iter().map(str::to_owned).collect(),
                rebalance_ms: old.rebalance_ms,
                guest: Some(Guest { session_ms: old.session_ms, offers: old.offers.clone() }),
                ..Default::default()
            };
            let (epoch, expires) = (classic.generation, context.after(old.session_ms));
            let assigned = target.iter().map(|partition| (*partition, epoch)).collect();
            group
                .insert(id.clone(), ConsumerMember { profile, epoch, assigned, target, expires, ..Default::default() });
            group.unsaved_members.insert(id.clone());
        }
        Some(group)
    }

    /// If only guests are left, moves them to a classic group, which then rebalances.
    pub(crate) fn downgrade(&mut self, context: &mut Context) -> Option<Classic> {
        let has_only_guests = self.members.values().all(|member| member.profile.guest.is_some());
        if !has_only_guests
            || !context.settings.migration.downgrades()
            || self.members.len() > context.settings.max_size
        {
            return None;
        }
        // The latest that they know, so that they can still commit before they join again.
        let generation = self.members.values().map(|member| member.epoch).max()?;
        let mut classic =
            Classic { generation, protocol_type: CONSUMER_TYPE.into(), phase: Phase::Stable, ..Default::default() };
        for (id, old) in std::mem::take(&mut self.members) {
            let Profile { instance_id, client, rebalance_ms, guest, .. } = old.profile;
            let Guest { session_ms, offers } = guest.expect("all are guests");
            let assignment = (context.embedded.write_assignment)(&old.assigned.into_keys().collect(), &context.catalog);
            classic.instances.insert(instance_id.as_deref(), &id);
            let expires = context.after(session_ms);
            let member = ClassicMember {
                instance_id,
                client,
                assignment,
                offers,
                session_ms,
                rebalance_ms,
                expires,
                ..Default::default()
            };
            classic.members.insert(id.clone(), member);
            self.unsaved_members.insert(id);
        }
        classic.rebalance(context);
        Some(classic)
    }
}
