//! A member's request to join.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::{Classic, ClassicMember, ENTRY_BYTES, Offer, Phase, Waiting, member_bytes, ready, wait};
use crate::context::{COPIES, Client, Context, unique_id};
use crate::error::GroupError;

/// How long a member that has never been in a generation may wait for one.
const NEW_MEMBER_MS: i32 = 300_000;
/// Of the client or instance id with which a member id starts.
const MAX_PREFIX_BYTES: usize = 512;

#[derive(Clone, Debug, Default)]
pub struct Join {
    /// Empty for a new member.
    pub member_id: String,
    pub instance_id: Option<String>,
    pub client: Client,
    pub session_ms: i32,
    pub rebalance_ms: i32,
    pub protocol_type: String,
    /// The favourite first.
    pub offers: Vec<Offer>,
    /// A new member can be given its id first, so that its retries add no more members.
    pub takes_id_first: bool,
    /// A static leader that returns can be told that it leads and still need not assign.
    pub can_skip_assignment: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Joined {
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: String,
    pub member_id: String,
    pub skips_assignment: bool,
    /// For the leader alone.
    pub members: Vec<JoinedMember>,
}

#[derive(Clone, Debug)]
pub struct JoinedMember {
    pub id: String,
    pub instance_id: Option<String>,
    pub metadata: Bytes,
}

impl Join {
    pub(crate) fn new_member_id(&self) -> String {
        let prefix = self.instance_id.as_ref().unwrap_or(&self.client.id);
        format!("{}-{}", &prefix[..prefix.floor_char_boundary(MAX_PREFIX_BYTES)], unique_id())
    }

    fn size_bytes(&self, id: &str) -> usize {
        member_bytes(id, self.instance_id.as_deref(), &self.client, &self.offers)
    }
}

type Outcome = Result<Waiting<Joined>, GroupError>;

impl Classic {
    pub(crate) fn join(&mut self, join: Join, context: &mut Context) -> Outcome {
        context.is_touched = true;
        let holder = self.instances.holder(join.instance_id.as_deref()).cloned();
        let known_id = holder.as_ref().filter(|_| join.member_id.is_empty()).unwrap_or(&join.member_id);
        if !self.has_room_for(known_id, context) {
            let members = self.members.len();
            self.remove(&join.member_id);
            self.pending.remove(&join.member_id);
            self.after_departures(members, context);
            return Err(GroupError::GroupFull);
        }
        if !self.supports(&join) {
            return Err(GroupError::InconsistentProtocol);
        }
        if !join.member_id.is_empty() {
            let is_pending = join.instance_id.is_none() && self.pending.contains_key(&join.member_id);
            return if is_pending {
                self.add(join.member_id.clone(), join, context)
            } else {
                self.rejoin(join, context)
            };
        }
        let id = join.new_member_id();
        match holder {
            Some(old_id) => self.replace(&old_id, id, join, context),
            None if join.takes_id_first && join.instance_id.is_none() => {
                context.claim(ENTRY_BYTES + join.size_bytes(&id))?;
                self.pending.insert(id.clone(), context.after(join.session_ms));
                Err(GroupError::MemberIdRequired(id))
            }
            None => self.add(id, join, context),
        }
    }

    fn has_room_for(&self, id: &str, context: &Context) -> bool {
        let (member, max_size) = (self.members.get(id), context.settings.max_size);
        match self.phase {
            Phase::Joining => {
                member.is_some_and(|member| member.joining.is_some())
                    || self.members.values().filter(|member| member.joining.is_some()).count() < max_size
            }
            _ => member.is_some() || self.members.len() < max_size,
        }
    }

    fn supports(&self, join: &Join) -> bool {
        if self.members.is_empty() {
            return !join.protocol_type.is_empty() && !join.offers.is_empty();
        }
        let common = self.common_protocols();
        join.protocol_type == self.protocol_type && join.offers.iter().any(|offer| common.contains(&*offer.name))
    }

    pub(super) fn common_protocols(&self) -> BTreeSet<&str> {
        let each = self.members.values().map(|member| member.offers.iter().map(|offer| &*offer.name).collect());
        each.reduce(|common: BTreeSet<_>, names| &common & &names).unwrap_or_default()
    }

    fn add(&mut self, id: String, join: Join, context: &mut Context) -> Outcome {
        context.claim(join.size_bytes(&id) + COPIES * join.protocol_type.len())?;
        let Join { instance_id, client, session_ms, rebalance_ms, protocol_type, offers, .. } = join;
        self.pending.remove(&id);
        self.protocol_type = protocol_type;
        self.leader.get_or_insert_with(|| id.clone());
        self.instances.insert(instance_id.as_deref(), &id);
        if let Some(gathering) = &mut self.gathering {
            gathering.has_grown = true;
        }
        let expires = context.after(NEW_MEMBER_MS);
        let member = ClassicMember {
            instance_id,
            client,
            offers,
            session_ms,
            rebalance_ms,
            is_new: true,
            expires,
            ..Default::default()
        };
        self.members.insert(id.clone(), member);
        Ok(self.await_generation(&id, context))
    }

    fn rejoin(&mut self, join: Join, context: &mut Context) -> Outcome {
        self.identify(&join.member_id, join.instance_id.as_deref())?;
        let id = join.member_id.clone();
        let is_unchanged = self.members[&id].offers == join.offers;
        // A leader joins again to have the partitions assigned afresh. Anyone else has only missed its answer.
        let is_repeat = self.phase == Phase::Syncing || (self.is_stable() && self.leader.as_ref() != Some(&id));
        if is_unchanged && is_repeat {
            self.renew(&id, context);
            return Ok(ready(self.joined(&id)));
        }
        self.update(&id, join, context)?;
        Ok(self.await_generation(&id, context))
    }

    fn update(&mut self, id: &str, join: Join, context: &mut Context) -> Result<(), GroupError> {
        let member = self.member(id);
        let old_bytes = member_bytes(id, join.instance_id.as_deref(), &member.client, &member.offers);
        context.claim_growth(old_bytes, join.size_bytes(id))?;
        (member.offers, member.client) = (join.offers, join.client);
        (member.session_ms, member.rebalance_ms) = (join.session_ms, join.rebalance_ms);
        Ok(())
    }

    /// A static member has restarted. Its old self is fenced, and a stable group need not notice.
    fn replace(&mut self, old_id: &str, id: String, join: Join, context: &mut Context) -> Outcome {
        let can_skip_assignment = join.can_skip_assignment;
        self.update(old_id, join, context)?;
        let mut member = self.members.remove(old_id).expect("the member was updated");
        member.refuse_waits(GroupError::FencedInstance);
        self.instances.insert(member.instance_id.as_deref(), &id);
        self.members.insert(id.clone(), member);
        self.renew(&id, context);
        let was_leader = self.leader.as_deref() == Some(old_id);
        if was_leader {
            self.leader = Some(id.clone());
        }
        if !self.is_stable() || self.vote() != self.protocol {
            return Ok(self.await_generation(&id, context));
        }
        self.is_unsaved = true;
        let joined = self.joined(&id);
        Ok(ready(match was_leader && !can_skip_assignment {
            // It must not believe that it leads, as a stable group would ignore what it assigned.
            true => Joined { leader: old_id.to_owned(), members: Vec::new(), ..joined },
            false => Joined { skips_assignment: was_leader, ..joined },
        }))
    }

    fn await_generation(&mut self, id: &str, context: &mut Context) -> Waiting<Joined> {
        let waiting = wait(&mut self.member(id).joining);
        self.rebalance(context);
        waiting
    }

    pub(super) fn joined(&self, id: &str) -> Joined {
        let (leader, protocol) = (self.leader.clone().unwrap_or_default(), self.protocol.clone().unwrap_or_default());
        let show = |(id, member): (&String, &ClassicMember)| JoinedMember {
            id: id.clone(),
            instance_id: member.instance_id.clone(),
            metadata: member.metadata(&protocol).cloned().unwrap_or_default(),
        };
        Joined {
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            members: if leader == id { self.members.iter().map(show).collect() } else { Vec::new() },
            member_id: id.to_owned(),
            skips_assignment: false,
            protocol,
            leader,
        }
    }
}
