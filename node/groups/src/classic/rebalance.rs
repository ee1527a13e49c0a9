//! From one generation to the next, and the deadlines on the way.

use std::collections::BTreeMap;

use bytes::Bytes;
use firn_io::Moment;

use super::{Classic, ClassicMember, Phase, answer};
use crate::context::Context;
use crate::error::GroupError;

pub(crate) struct Gathering {
    /// A member has come since the wait was last extended.
    pub has_grown: bool,
    limit: Moment,
}

impl Classic {
    pub(crate) fn rebalance_deadline(&self, context: &Context) -> Moment {
        context.after(self.members.values().map(|member| member.rebalance_ms).max().unwrap_or(0))
    }

    /// Starts a rebalance unless one is under way, and ends its joining if nobody is missing.
    pub(crate) fn rebalance(&mut self, context: &mut Context) {
        if self.phase != Phase::Joining {
            for member in self.members.values_mut() {
                member.owes_sync = false;
                if member.syncing.is_some() {
                    answer(&mut member.syncing, Err(GroupError::Rebalancing));
                    member.renew(context);
                }
            }
            let limit = self.rebalance_deadline(context);
            self.deadline = Some(limit);
            if self.phase == Phase::Empty {
                self.gathering = Some(Gathering { has_grown: false, limit });
                self.deadline = Some(context.now + context.settings.initial_delay.duration());
            }
            (self.phase, self.is_unsaved) = (Phase::Joining, true);
        }
        let is_complete = self.pending.is_empty() && self.members.values().all(|member| member.joining.is_some());
        if is_complete && self.gathering.is_none() {
            self.next_generation(context);
        }
    }

    pub(super) fn after_departures(&mut self, members_before: usize, context: &mut Context) {
        context.is_touched = true;
        if self.members.len() < members_before || self.phase == Phase::Joining {
            self.rebalance(context);
        }
    }

    fn remove_where(&mut self, is_gone: impl Fn(&ClassicMember) -> bool) {
        let gone: Vec<_> =
            self.members.iter().filter(|(_, member)| is_gone(member)).map(|(id, _)| id.clone()).collect();
        gone.iter().for_each(|id| self.remove(id));
    }

    fn next_generation(&mut self, context: &mut Context) {
        self.gathering = None;
        self.remove_where(|member| member.joining.is_none() && member.instance_id.is_none());
        self.deadline = Some(self.rebalance_deadline(context).max(context.after(1)));
        let has_joined = |id: &&String| self.members[*id].joining.is_some();
        self.leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        if self.leader.is_none() && !self.members.is_empty() {
            // Only absent static members are left. They come back, or their sessions end.
            self.deadline = self.deadline.max(Some(context.after(1000)));
            return;
        }
        self.generation = self.generation.saturating_add(1);
        (self.protocol, self.is_unsaved) = (self.vote(), true);
        context.metrics.rebalances.increment();
        if self.members.is_empty() {
            (self.phase, self.deadline) = (Phase::Empty, None);
            return;
        }
        self.phase = Phase::Syncing;
        let answers: Vec<_> = self.members.keys().map(|id| self.joined(id)).collect();
        for (member, joined) in self.members.values_mut().zip(answers) {
            (member.is_new, member.owes_sync, member.assignment) = (false, true, Bytes::new());
            member.renew(context);
            answer(&mut member.joining, Ok(joined));
        }
    }

    /// Each member votes for its favourite among the protocols that all support.
    pub(super) fn vote(&self) -> Option<String> {
        let (common, mut votes) = (self.common_protocols(), BTreeMap::<&str, usize>::new());
        for member in self.members.values() {
            let favourite = member.offers.iter().find(|offer| common.contains(&*offer.name))?;
            *votes.entry(&favourite.name).or_default() += 1;
        }
        votes.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name.to_owned())
    }

    pub(crate) fn next_deadline(&self) -> Option<Moment> {
        let sessions = self.members.values().filter_map(ClassicMember::deadline);
        sessions.chain(self.pending.values().copied()).chain(self.deadline).min()
    }

    pub(crate) fn pass_time(&mut self, context: &mut Context) {
        let (now, members) = (context.now, self.members.len());
        self.pending.retain(|_, lapses| *lapses > now);
        self.remove_where(|member| member.deadline().is_some_and(|deadline| deadline <= now));
        if self.phase != Phase::Joining && self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.remove_where(|member| member.owes_sync);
        }
        self.after_departures(members, context);
        if self.phase == Phase::Joining && self.deadline.is_some_and(|deadline| deadline <= now) {
            match &mut self.gathering {
                Some(gathering) if gathering.has_grown && gathering.limit > now => {
                    gathering.has_grown = false;
                    self.deadline = Some(gathering.limit.min(now + context.settings.initial_delay.duration()));
                }
                _ => self.next_generation(context),
            }
        }
    }
}
