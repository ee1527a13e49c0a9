//! The classic protocol: members join a generation together, and one of them assigns.

mod join;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use firn_io::Moment;
use futures_channel::oneshot::{Receiver, Sender, channel};

pub use self::join::{Join, Joined, JoinedMember};
pub use self::sync::{Sync, Synced};
use crate::context::{COPIES, Caller, Client, Context};
use crate::error::GroupError;
use crate::instances::Instances;

pub(crate) const CONSUMER_TYPE: &str = "consumer";
/// With its waiting request.
const MEMBER_BYTES: usize = 768;
const ENTRY_BYTES: usize = 96;

/// An answer that may depend on other members. It must not be passed on before the group's changes are durable.
pub type Waiting<T> = Receiver<Result<T, GroupError>>;
type Waiter<T> = Option<Sender<Result<T, GroupError>>>;

/// A protocol that a member can use.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Offer {
    pub name: String,
    pub metadata: Bytes,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Empty,
    Joining,
    Syncing,
    Stable,
}

#[derive(Default)]
pub struct ClassicMember {
    pub instance_id: Option<String>,
    pub client: Client,
    pub assignment: Bytes,
    pub(crate) offers: Vec<Offer>,
    pub(crate) session_ms: i32,
    pub(crate) rebalance_ms: i32,
    /// It has not been part of a generation yet.
    pub(crate) is_new: bool,
    pub(crate) owes_sync: bool,
    pub(crate) expires: Moment,
    pub(crate) joining: Waiter<Joined>,
    pub(crate) syncing: Waiter<Synced>,
}

#[derive(Default)]
pub struct Classic {
    pub generation: i32,
    /// Empty for a group that only ever stored offsets.
    pub protocol_type: String,
    pub protocol: Option<String>,
    pub members: BTreeMap<String, ClassicMember>,
    pub(crate) phase: Phase,
    pub(crate) leader: Option<String>,
    /// Ids that were handed out and not joined with yet, and when they lapse.
    pub(crate) pending: BTreeMap<String, Moment>,
    pub(crate) instances: Instances,
    /// When those who have not joined, or not synced, are given up on.
    pub(crate) deadline: Option<Moment>,
    /// Set while a group that was empty waits for more members.
    pub(crate) gathering: Option<rebalance::Gathering>,
    pub(crate) is_unsaved: bool,
}

impl ClassicMember {
    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.offers.iter().find(|offer| offer.name == protocol).map(|offer| &offer.metadata)
    }

    fn renew(&mut self, context: &Context) {
        self.expires = context.after(self.session_ms);
    }

    pub(crate) fn refuse_waits(&mut self, error: GroupError) {
        answer(&mut self.joining, Err(error.clone()));
        answer(&mut self.syncing, Err(error));
    }

    /// A member that waits for the group cannot send heartbeats.
    fn deadline(&self) -> Option<Moment> {
        (self.is_new || (self.joining.is_none() && self.syncing.is_none())).then_some(self.expires)
    }
}

fn member_bytes(id: &str, instance_id: Option<&str>, client: &Client, offers: &[Offer]) -> usize {
    let offers: usize = offers.iter().map(|offer| ENTRY_BYTES + offer.name.len() + offer.metadata.len()).sum();
    let names = 2 * (id.len() + instance_id.map_or(0, str::len)) + client.id.len() + client.host.len();
    MEMBER_BYTES + COPIES * (offers + names)
}

fn answer<T>(waiter: &mut Waiter<T>, outcome: Result<T, GroupError>) {
    // A client that has gone learns the same from its next request.
    let _ = waiter.take().map(|sender| sender.send(outcome));
}

/// Takes the place of the member's earlier request, if that still waits.
fn wait<T>(waiter: &mut Waiter<T>) -> Waiting<T> {
    answer(waiter, Err(GroupError::Rebalancing));
    let (sender, receiver) = channel();
    *waiter = Some(sender);
    receiver
}

pub(crate) fn ready<T>(value: T) -> Waiting<T> {
    let (sender, receiver) = channel();
    answer(&mut Some(sender), Ok(value));
    receiver
}

impl Classic {
    pub fn is_stable(&self) -> bool {
        self.phase == Phase::Stable
    }

    pub fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Joining => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let members = self.members.iter().map(|(id, member)| {
            member_bytes(id, member.instance_id.as_deref(), &member.client, &member.offers)
                + COPIES * member.assignment.len()
        });
        let pending = self.pending.keys().map(|id| ENTRY_BYTES + id.len());
        members.chain(pending).sum::<usize>() + COPIES * self.protocol_type.len()
    }

    fn identify(&self, member_id: &str, instance_id: Option<&str>) -> Result<(), GroupError> {
        self.instances.check(instance_id, member_id)?;
        if self.members.contains_key(member_id) { Ok(()) } else { Err(GroupError::UnknownMember) }
    }

    fn check(&self, caller: Caller) -> Result<(), GroupError> {
        self.identify(caller.member_id, caller.instance_id)?;
        if caller.epoch == self.generation { Ok(()) } else { Err(GroupError::IllegalGeneration) }
    }

    fn member(&mut self, id: &str) -> &mut ClassicMember {
        self.members.get_mut(id).expect("the member was identified")
    }

    fn renew(&mut self, id: &str, context: &Context) {
        let member = self.member(id);
        if !member.is_new {
            member.renew(context);
        }
    }

    pub(crate) fn heartbeat(&mut self, caller: Caller, context: &Context) -> Result<(), GroupError> {
        self.check(caller)?;
        self.renew(caller.member_id, context);
        if self.phase == Phase::Joining { Err(GroupError::Rebalancing) } else { Ok(()) }
    }

    pub(crate) fn admit_commit(&mut self, caller: Caller, context: &Context) -> Result<(), GroupError> {
        if caller.epoch < 0 && self.phase == Phase::Empty {
            return Ok(());
        }
        self.check(caller)?;
        if self.phase == Phase::Syncing {
            return Err(GroupError::Rebalancing);
        }
        self.renew(caller.member_id, context);
        Ok(())
    }

    pub(crate) fn leave(&mut self, leavers: &[Caller], context: &mut Context) -> Vec<Result<(), GroupError>> {
        let members = self.members.len();
        let mut leave = |caller: &Caller| {
            if self.pending.remove(caller.member_id).is_some() {
                return Ok(());
            }
            let id = self.instances.leaver_id(caller);
            self.identify(&id, caller.instance_id)?;
            self.remove(&id);
            Ok(())
        };
        let outcomes = leavers.iter().map(&mut leave).collect();
        self.after_departures(members, context);
        outcomes
    }

    fn remove(&mut self, id: &str) {
        let Some(mut member) = self.members.remove(id) else { return };
        member.refuse_waits(GroupError::UnknownMember);
        self.instances.remove(member.instance_id.as_deref());
        self.leader.take_if(|leader| leader == id);
    }

    /// `None` if that cannot be known.
    pub(crate) fn subscribed(&self, context: &Context) -> Option<BTreeSet<&str>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let protocol = self.protocol.as_ref().filter(|_| self.protocol_type == CONSUMER_TYPE)?;
            topics.extend((context.embedded.read_topics)(member.metadata(protocol)?)?);
        }
        Some(topics)
    }
}
