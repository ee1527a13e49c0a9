//! KIP-848: the coordinator assigns, and each member moves towards its target at its own pace.

mod assignors;
mod guests;
mod heartbeat;
mod migration;
mod pattern;
mod reconcile;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use firn_io::Moment;
use firn_records::{PartitionId, TopicId};

pub(crate) use self::assignors::Assignor;
pub use self::guests::Guest;
pub use self::heartbeat::{Heartbeat, HeartbeatAnswer};
use self::pattern::Matches;
use crate::context::{COPIES, Caller, Client, Context};
use crate::error::GroupError;
use crate::instances::Instances;

pub(crate) const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;
/// A static member has left, and its partitions wait for it.
const AWAY_EPOCH: i32 = -2;

const MEMBER_BYTES: usize = 768;
const NAME_BYTES: usize = 48;
/// In a target, in an assignment, among the held, and in a record.
const PARTITION_BYTES: usize = 160;

pub type Partitions = BTreeSet<PartitionId>;
/// Each with the epoch at which the member got it.
pub(crate) type Holdings = BTreeMap<PartitionId, i32>;

/// What a member says about itself.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Profile {
    pub instance_id: Option<String>,
    pub rack: Option<String>,
    pub client: Client,
    pub topics: BTreeSet<String>,
    pub pattern: Option<String>,
    /// Set if it speaks the classic protocol.
    pub guest: Option<Guest>,
    pub(crate) assignor: Option<Assignor>,
    pub(crate) rebalance_ms: i32,
}

#[derive(Default)]
pub struct ConsumerMember {
    pub profile: Profile,
    pub epoch: i32,
    pub assigned: Holdings,
    pub target: Partitions,
    pub(crate) previous_epoch: i32,
    /// It was told to give these up, and has not said that it did.
    pub(crate) revoking: Holdings,
    pub(crate) expires: Moment,
    pub(crate) revoke_by: Option<Moment>,
    /// When a guest must have sent the join or the sync that it owes.
    pub(crate) follow_by: Option<Moment>,
}

#[derive(Default)]
pub struct Consumer {
    /// Of the group and of its target, which is worked out at once.
    pub epoch: i32,
    pub members: BTreeMap<String, ConsumerMember>,
    pub(crate) assignor: Assignor,
    pub(crate) instances: Instances,
    /// What any member has, or is revoking.
    pub(crate) held: Partitions,
    pub(crate) patterns: BTreeMap<String, Matches>,
    /// When matching goes on, if it has paused.
    pub(crate) next_scan: Option<Moment>,
    /// The partitions of each topic that the target covers.
    pub(crate) topics: BTreeMap<TopicId, u32>,
    /// The catalog that the target is known to be complete for.
    pub(crate) catalog_number: Option<u64>,
    pub(crate) is_unsaved: bool,
    pub(crate) unsaved_members: BTreeSet<String>,
}

impl Profile {
    fn size_bytes(&self, id: &str) -> usize {
        let texts = [&self.instance_id, &self.rack, &self.pattern].into_iter().flatten().chain(&self.topics);
        let texts: usize = texts.chain([&self.client.id, &self.client.host]).map(|text| NAME_BYTES + text.len()).sum();
        let offers = self.guest.iter().flat_map(|guest| &guest.offers);
        let offers: usize = offers.map(|offer| 2 * NAME_BYTES + offer.name.len() + offer.metadata.len()).sum();
        MEMBER_BYTES + COPIES * (texts + offers + 2 * id.len())
    }
}

impl ConsumerMember {
    fn deadline(&self) -> Moment {
        self.revoke_by.into_iter().chain(self.follow_by).fold(self.expires, Moment::min)
    }

    pub(crate) fn renew(&mut self, context: &Context) {
        let usual_ms = context.settings.consumer_session.0 as i32;
        self.expires = context.after(self.profile.guest.as_ref().map_or(usual_ms, |guest| guest.session_ms));
    }

    /// What it has, and then what it is revoking.
    pub fn holdings(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    fn has_reached(&self, epoch: i32) -> bool {
        self.epoch == epoch && self.revoking.is_empty() && self.assigned.len() == self.target.len()
    }
}

impl Consumer {
    pub fn assignor(&self) -> &'static str {
        self.assignor.name()
    }

    pub fn state(&self) -> &'static str {
        match self.members.values().all(|member| member.has_reached(self.epoch)) {
            _ if self.members.is_empty() => "Empty",
            true => "Stable",
            false => "Reconciling",
        }
    }

    /// `key_bytes` is what the group's id adds to each member's record.
    pub(crate) fn size_bytes(&self, key_bytes: usize) -> usize {
        let members = self.members.iter().map(|(id, member)| member.profile.size_bytes(id) + key_bytes);
        let partitions = self.topics.values().map(|count| *count as usize).sum::<usize>().max(self.held.len());
        members.chain(self.patterns.values().map(Matches::size_bytes)).sum::<usize>() + partitions * PARTITION_BYTES
    }

    /// `None` while patterns are being matched.
    pub(crate) fn subscribed(&self) -> Option<BTreeSet<&str>> {
        let named = self.members.values().flat_map(|member| &member.profile.topics);
        let matched = self.patterns.values().flat_map(|matches| &matches.names);
        self.next_scan.is_none().then(|| named.chain(matched).map(String::as_str).collect())
    }

    /// A member may commit with an earlier epoch for partitions that it has had ever since.
    pub(crate) fn admit_commit(
        &self,
        caller: Caller,
        carries_epoch: bool,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), GroupError> {
        if caller.epoch < 0 && self.members.is_empty() {
            return Ok(());
        }
        let member = self.members.get(caller.member_id).ok_or(GroupError::UnknownMember)?;
        let is_guest = member.profile.guest.is_some();
        if !carries_epoch && !is_guest {
            return Err(GroupError::EpochRequired);
        }
        let has_kept =
            |id| member.assigned.get(&id).or(member.revoking.get(&id)).is_some_and(|since| *since <= caller.epoch);
        let is_valid = caller.epoch == member.epoch || (caller.epoch < member.epoch && partitions.all(has_kept));
        match is_valid {
            true => Ok(()),
            false if is_guest => Err(GroupError::IllegalGeneration),
            false => Err(GroupError::StaleEpoch),
        }
    }

    pub(crate) fn admit_fetch(&self, member_id: Option<&str>, epoch: i32) -> Result<(), GroupError> {
        match member_id.and_then(|id| self.members.get(id)) {
            None if member_id.is_none() && epoch < 0 => Ok(()),
            None => Err(GroupError::UnknownMember),
            Some(member) if member.epoch == epoch => Ok(()),
            Some(_) => Err(GroupError::StaleEpoch),
        }
    }

    /// The classic request, with which a guest leaves and an operator removes any member.
    pub(crate) fn leave(&mut self, leavers: &[Caller], context: &mut Context) -> Vec<Result<(), GroupError>> {
        let mut leave = |caller: &Caller| {
            let id = self.instances.leaver_id(caller);
            self.identify(&id, caller.instance_id)?;
            self.remove(&id);
            Ok(())
        };
        let outcomes: Vec<_> = leavers.iter().map(&mut leave).collect();
        if outcomes.iter().any(Result::is_ok) {
            self.retarget(true, context);
        }
        outcomes
    }

    fn identify(&self, member_id: &str, instance_id: Option<&str>) -> Result<&ConsumerMember, GroupError> {
        self.instances.check(instance_id, member_id)?;
        self.members.get(member_id).ok_or(GroupError::UnknownMember)
    }

    pub(crate) fn insert(&mut self, id: String, member: ConsumerMember) {
        self.held.extend(member.holdings());
        self.instances.insert(member.profile.instance_id.as_deref(), &id);
        self.members.insert(id, member);
    }

    fn remove(&mut self, id: &str) -> Option<ConsumerMember> {
        let member = self.members.remove(id)?;
        for partition in member.holdings() {
            self.held.remove(partition);
        }
        self.instances.remove(member.profile.instance_id.as_deref());
        self.unsaved_members.insert(id.to_owned());
        Some(member)
    }

    pub(crate) fn next_deadline(&self) -> Option<Moment> {
        self.members.values().map(ConsumerMember::deadline).chain(self.next_scan).min()
    }

    pub(crate) fn pass_time(&mut self, context: &mut Context) {
        let late = self.members.iter().filter(|(_, member)| member.deadline() <= context.now);
        let late: Vec<_> = late.map(|(id, _)| id.clone()).collect();
        late.iter().for_each(|id| drop(self.remove(id)));
        if !late.is_empty() || self.next_scan.is_some_and(|next_scan| next_scan <= context.now) {
            self.retarget(!late.is_empty(), context);
        }
    }
}
