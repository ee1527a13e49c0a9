//! Members of the classic protocol in a KIP-848 group. Each rejoins on its own, and none of them leads.

use std::collections::BTreeSet;

use super::{Consumer, ConsumerMember, Heartbeat, HeartbeatAnswer, JOIN_EPOCH};
use crate::classic::{CONSUMER_TYPE, Join, Joined, Offer, Sync, Synced};
use crate::context::{Caller, Context};
use crate::error::GroupError;

/// What a member of the classic protocol joined with.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Guest {
    pub(crate) session_ms: i32,
    /// Never empty.
    pub(crate) offers: Vec<Offer>,
}

impl Consumer {
    pub(crate) fn join_guest(
        &mut self,
        join: Join,
        key_bytes: usize,
        context: &mut Context,
    ) -> Result<Joined, GroupError> {
        let mut common: BTreeSet<_> = join.offers.iter().map(|offer| &*offer.name).collect();
        for guest in self.members.values().filter_map(|member| member.profile.guest.as_ref()) {
            common = guest.offers.iter().map(|offer| &*offer.name).filter(|name| common.contains(name)).collect();
        }
        if join.protocol_type != CONSUMER_TYPE || common.is_empty() {
            return Err(GroupError::InconsistentProtocol);
        }
        let member_id = if join.member_id.is_empty() { join.new_member_id() } else { join.member_id.clone() };
        match (join.member_id.is_empty(), &join.instance_id) {
            (true, None) if join.takes_id_first => return Err(GroupError::MemberIdRequired(member_id)),
            (false, Some(instance_id)) => drop(self.identify(&member_id, Some(instance_id))?),
            _ => {}
        }
        let Offer { name: protocol, metadata } = join.offers[0].clone();
        let topics = (context.embedded.read_topics)(&metadata).ok_or(GroupError::InconsistentProtocol)?;
        let owned =
            (context.embedded.read_owned)(&metadata, &context.catalog).ok_or(GroupError::InconsistentProtocol)?;
        let beat = Heartbeat {
            member_id,
            epoch: JOIN_EPOCH,
            instance_id: join.instance_id,
            client: join.client,
            rebalance_ms: Some(join.rebalance_ms),
            topics: Some(topics.into_iter().map(str::to_owned).collect()),
            pattern: Some(String::new()),
            owned: Some(owned),
            guest: Some(Guest { session_ms: join.session_ms, offers: join.offers }),
            ..Default::default()
        };
        let HeartbeatAnswer { member_id, epoch: generation, .. } = self.heartbeat(beat, key_bytes, context)?;
        let member = self.members.get_mut(&member_id).expect("it has joined");
        (member.follow_by, context.is_touched) = (Some(context.after(join.rebalance_ms)), true);
        Ok(Joined { generation, member_id, protocol_type: join.protocol_type, protocol, ..Default::default() })
    }

    /// Renews the member's session too.
    fn check_guest(&mut self, caller: Caller, context: &Context) -> Result<&mut ConsumerMember, GroupError> {
        let member = self.identify(caller.member_id, caller.instance_id)?;
        if member.profile.guest.is_none() {
            return Err(GroupError::UnknownMember);
        }
        if member.epoch != caller.epoch {
            return Err(GroupError::IllegalGeneration);
        }
        let member = self.members.get_mut(caller.member_id).expect("it was identified");
        member.renew(context);
        Ok(member)
    }

    pub(crate) fn sync_guest(&mut self, sync: Sync, context: &mut Context) -> Result<Synced, GroupError> {
        let epoch = self.epoch;
        let member = self.check_guest(sync.caller, context)?;
        let protocol = member.profile.guest.as_ref().map(|guest| guest.offers[0].name.clone()).unwrap_or_default();
        if sync.protocol_type.is_some_and(|name| name != CONSUMER_TYPE)
            || sync.protocol.is_some_and(|name| name != protocol)
        {
            return Err(GroupError::InconsistentProtocol);
        }
        // One that must give up partitions stays behind, and learns of them from this.
        if member.epoch < epoch && member.revoking.is_empty() {
            return Err(GroupError::Rebalancing);
        }
        (member.follow_by, context.is_touched) = (None, true);
        let assignment =
            (context.embedded.write_assignment)(&member.assigned.keys().copied().collect(), &context.catalog);
        Ok(Synced { protocol_type: CONSUMER_TYPE.into(), protocol, assignment })
    }

    pub(crate) fn heartbeat_guest(&mut self, caller: Caller, context: &mut Context) -> Result<(), GroupError> {
        self.check_guest(caller, context)?;
        if self.catalog_number != Some(context.catalog_number) {
            self.retarget(false, context);
        }
        let member = self.members.get_mut(caller.member_id).expect("it was checked");
        let mut missing = member.target.iter().filter(|each| !member.assigned.contains_key(each)).peekable();
        let can_gain = missing.peek().is_some() && missing.all(|each| !self.held.contains(each));
        if member.epoch == self.epoch && member.revoking.is_empty() && !can_gain {
            return Ok(());
        }
        member.follow_by.get_or_insert(context.after(member.profile.rebalance_ms));
        context.is_touched = true;
        Err(GroupError::Rebalancing)
    }
}
