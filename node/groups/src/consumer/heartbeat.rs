//! The one request by which a member joins, stays, changes and leaves.

use super::{
    AWAY_EPOCH, Assignor, Consumer, ConsumerMember, Guest, JOIN_EPOCH, LEAVE_EPOCH, Partitions, Profile, pattern,
};
use crate::context::{Client, Context, unique_id};
use crate::error::GroupError;
use crate::settings::GroupSettings;

/// `None` stands for what has not changed since the last one.
#[derive(Clone, Debug, Default)]
pub struct Heartbeat {
    /// If a member joins without one, it is given one.
    pub member_id: String,
    pub epoch: i32,
    pub instance_id: Option<String>,
    pub rack: Option<String>,
    pub client: Client,
    pub rebalance_ms: Option<i32>,
    pub topics: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub assignor: Option<String>,
    pub owned: Option<Partitions>,
    /// Set if this stands for a join by the classic protocol.
    pub guest: Option<Guest>,
}

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct HeartbeatAnswer {
    pub member_id: String,
    pub epoch: i32,
    pub interval_ms: i32,
    /// `None` if the member knows it already.
    pub assigned: Option<Partitions>,
}

impl Heartbeat {
    pub(crate) fn check(&self, settings: &GroupSettings) -> Result<(), GroupError> {
        let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|text| text.trim().is_empty());
        let is_offered = |name: &String| settings.assignors().any(|assignor| assignor.name() == name);
        Err(GroupError::InvalidRequest(match self.epoch {
            ..AWAY_EPOCH => "the member epoch is invalid",
            epoch if epoch != JOIN_EPOCH && self.member_id.is_empty() => "the member id is empty",
            _ if is_blank(&self.instance_id) => "the instance id is empty",
            _ if is_blank(&self.rack) => "the rack id is empty",
            AWAY_EPOCH if self.instance_id.is_none() => "only a static member can leave for a while",
            JOIN_EPOCH if self.rebalance_ms.is_none() => "a member must join with a rebalance time-out",
            JOIN_EPOCH if !self.owned.as_ref().is_some_and(Partitions::is_empty) => {
                "a member must join with an empty list of partitions"
            }
            JOIN_EPOCH if self.topics.is_none() && self.pattern.is_none() => "a member must join with a subscription",
            _ if !self.assignor.iter().all(is_offered) => return Err(GroupError::UnsupportedAssignor),
            _ => return Ok(()),
        }))
    }

    /// A client says everything again when it may have missed an answer.
    fn is_full(&self) -> bool {
        self.rebalance_ms.is_some() && self.owned.is_some() && (self.topics.is_some() || self.pattern.is_some())
    }

    /// `None` if nothing differs.
    fn revise(&self, old: &Profile) -> Option<Profile> {
        let is_bare = self.topics.is_none() && self.pattern.is_none() && self.assignor.is_none() && self.rack.is_none();
        if is_bare && self.rebalance_ms.is_none() && self.client == old.client {
            return None;
        }
        let new = Profile {
            instance_id: self.instance_id.clone().or(old.instance_id.clone()),
            guest: if self.epoch == JOIN_EPOCH { self.guest.clone() } else { old.guest.clone() },
            rack: self.rack.clone().or(old.rack.clone()),
            client: self.client.clone(),
            topics: self.topics.as_ref().map_or_else(|| old.topics.clone(), |topics| topics.iter().cloned().collect()),
            pattern: self.pattern.clone().or(old.pattern.clone()).filter(|pattern| !pattern.is_empty()),
            assignor: self.assignor.as_deref().and_then(Assignor::named).or(old.assignor),
            rebalance_ms: self.rebalance_ms.unwrap_or(old.rebalance_ms),
        };
        (new != *old).then_some(new)
    }
}

impl Consumer {
    /// `key_bytes` is what the group's id adds to a member's record.
    pub(crate) fn heartbeat(
        &mut self,
        beat: Heartbeat,
        key_bytes: usize,
        context: &mut Context,
    ) -> Result<HeartbeatAnswer, GroupError> {
        if beat.epoch < JOIN_EPOCH {
            return self.leave_by_heartbeat(beat, context);
        }
        let id = if beat.member_id.is_empty() { unique_id() } else { beat.member_id.clone() };
        let known_id = self.recognize(&id, &beat, context)?;
        let blank = Profile::default();
        let old = known_id.as_ref().map_or(&blank, |known_id| &self.members[known_id].profile);
        let (revised, mut is_changed) = (beat.revise(old), known_id.is_none());
        if let Some(new) = &revised {
            if new.pattern != old.pattern {
                new.pattern.as_deref().map(pattern::compile).transpose()?;
            }
            is_changed |= (&new.topics, &new.pattern, new.assignor) != (&old.topics, &old.pattern, old.assignor);
        }
        let new_bytes = || revised.as_ref().unwrap_or(old).size_bytes(&id);
        match &known_id {
            None => context.claim(new_bytes() + key_bytes)?,
            Some(known_id) if revised.is_some() || *known_id != id => {
                context.claim_growth(old.size_bytes(known_id), new_bytes())?
            }
            Some(_) => {}
        }
        if revised.is_some() || beat.epoch == JOIN_EPOCH {
            self.enrol(&id, known_id, revised);
        }
        let member = self.members.get_mut(&id).expect("it was known, or has been enrolled");
        member.renew(context);
        if is_changed || self.catalog_number != Some(context.catalog_number) {
            self.retarget(is_changed, context);
        }
        context.is_touched |= !self.unsaved_members.is_empty();
        // Where there are partitions the member has its share of them by now, and nobody else would read those.
        if self.catalog_number.is_none() && self.topics.is_empty() && (is_changed || beat.epoch == JOIN_EPOCH) {
            return Err(GroupError::OutOfMemory);
        }
        let has_moved = self.reconcile(&id, beat.owned.as_ref(), context);
        let member = &self.members[&id];
        let must_tell = has_moved || beat.is_full() || beat.epoch != member.epoch;
        let assigned = must_tell.then(|| member.assigned.keys().copied().collect());
        Ok(HeartbeatAnswer {
            epoch: member.epoch,
            member_id: id,
            interval_ms: context.settings.consumer_heartbeat.0 as i32,
            assigned,
        })
    }

    /// The id under which the sender is a member so far, if it is one.
    fn recognize(&self, id: &str, beat: &Heartbeat, context: &Context) -> Result<Option<String>, GroupError> {
        if beat.epoch != JOIN_EPOCH {
            let member = self.identify(id, beat.instance_id.as_deref())?;
            // The answer that raised its epoch may have been lost.
            let has_nothing_else = |owned: &Partitions| owned.iter().all(|each| member.assigned.contains_key(each));
            let is_one_behind = beat.epoch == member.previous_epoch && beat.epoch < member.epoch;
            let is_valid =
                beat.epoch == member.epoch || (is_one_behind && beat.owned.as_ref().is_some_and(has_nothing_else));
            return if is_valid { Ok(Some(id.to_owned())) } else { Err(GroupError::FencedEpoch) };
        }
        let is_member = self.members.contains_key(id);
        // The classic protocol has no way to release an instance id.
        let gives_way = |holder: &ConsumerMember| {
            holder.epoch == AWAY_EPOCH || holder.profile.guest.is_some() || beat.guest.is_some()
        };
        match self.instances.holder(beat.instance_id.as_deref()) {
            Some(holder) if holder != id && (is_member || !gives_way(&self.members[holder])) => {
                Err(GroupError::UnreleasedInstance)
            }
            Some(holder) => Ok(Some(holder.clone())),
            None if is_member => Ok(Some(id.to_owned())),
            None if self.members.len() >= context.settings.max_consumer_size => Err(GroupError::GroupFull),
            None => Ok(None),
        }
    }

    fn enrol(&mut self, id: &str, known_id: Option<String>, profile: Option<Profile>) {
        let mut member = known_id.and_then(|known_id| self.remove(&known_id)).unwrap_or_default();
        if member.epoch == AWAY_EPOCH {
            (member.epoch, member.previous_epoch) = (JOIN_EPOCH, JOIN_EPOCH);
        }
        member.follow_by = None;
        if let Some(profile) = profile {
            member.profile = profile;
        }
        self.insert(id.to_owned(), member);
        self.unsaved_members.insert(id.to_owned());
    }

    fn leave_by_heartbeat(&mut self, beat: Heartbeat, context: &mut Context) -> Result<HeartbeatAnswer, GroupError> {
        self.identify(&beat.member_id, beat.instance_id.as_deref())?;
        let member = self.remove(&beat.member_id).expect("it was identified");
        if beat.epoch == LEAVE_EPOCH {
            self.retarget(true, context);
        } else {
            let away = ConsumerMember { epoch: AWAY_EPOCH, revoking: Default::default(), revoke_by: None, ..member };
            self.insert(beat.member_id.clone(), away);
            context.is_touched = true;
        }
        Ok(HeartbeatAnswer { member_id: beat.member_id, epoch: beat.epoch, ..Default::default() })
    }
}
