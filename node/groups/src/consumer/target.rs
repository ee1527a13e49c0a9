//! Working out what each member should end up with.

use std::collections::{BTreeMap, BTreeSet};

use firn_records::TopicId;

use super::assignors::Demand;
use super::{Assignor, Consumer, PARTITION_BYTES};
use crate::context::Context;

impl Consumer {
    /// Starts a new epoch if `is_changed`, or if the target comes out differently. Topics that there is no memory for
    /// are left out, and tried again at the next heartbeat.
    pub(crate) fn retarget(&mut self, is_changed: bool, context: &mut Context) {
        context.is_touched = true;
        let mut is_complete = self.refresh_patterns(context);
        let mut demands = self.demands(context);
        let topics =
            |demands: &BTreeMap<TopicId, Demand>| demands.iter().map(|(id, demand)| (*id, demand.partitions)).collect();
        let size_bytes =
            |topics: &BTreeMap<TopicId, u32>| topics.values().map(|count| *count as usize * PARTITION_BYTES).sum();
        if context.claim_growth(size_bytes(&self.topics), size_bytes(&topics(&demands))).is_err() {
            demands.retain(|id, demand| self.topics.get(id).map(|count| demand.partitions = *count).is_some());
            is_complete = false;
        }
        self.catalog_number = is_complete.then_some(context.catalog_number);
        let (topics, assignor) = (topics(&demands), self.vote(context));
        // A group that was just loaded has no topics yet, and a crash may have left it with parts of two targets.
        if !is_changed && !topics.is_empty() && topics == self.topics {
            return;
        }
        (self.topics, self.assignor) = (topics, assignor);
        let members: Vec<_> = self.members.values().collect();
        let (targets, mut has_moved) = (assignor.assign(&members, &demands), false);
        for ((id, member), target) in self.members.iter_mut().zip(targets) {
            if member.target != target {
                (member.target, has_moved) = (target, true);
                self.unsaved_members.insert(id.clone());
            }
        }
        if is_changed || has_moved {
            (self.epoch, self.is_unsaved) = (self.epoch.saturating_add(1), true);
            context.metrics.rebalances.increment();
        }
    }

    fn refresh_patterns(&mut self, context: &mut Context) -> bool {
        let used: BTreeSet<_> = self.members.values().filter_map(|member| member.profile.pattern.as_ref()).collect();
        self.patterns.retain(|pattern, _| used.contains(pattern));
        let refresh =
            |pattern: &&String| self.patterns.entry((*pattern).clone()).or_default().refresh(pattern, context).is_err();
        used.into_iter().filter(refresh).count() == 0
    }

    fn demands(&self, context: &Context) -> BTreeMap<TopicId, Demand> {
        let mut demands = BTreeMap::<TopicId, Demand>::new();
        for (place, member) in self.members.values().enumerate() {
            let matched = member.profile.pattern.iter().flat_map(|pattern| &self.patterns[pattern].names);
            for topic in member.profile.topics.iter().chain(matched).filter_map(|name| context.catalog.topic(name)) {
                let demand = demands.entry(topic.id).or_default();
                demand.partitions = topic.partitions;
                if demand.subscribers.last() != Some(&place) {
                    demand.subscribers.push(place);
                }
            }
        }
        demands
    }

    /// A tie goes to the assignor that is listed first.
    fn vote(&self, context: &Context) -> Assignor {
        let votes = |assignor| self.members.values().filter(|member| member.profile.assignor == Some(assignor)).count();
        context.settings.assignors().min_by_key(|assignor| std::cmp::Reverse(votes(*assignor))).unwrap_or_default()
    }
}
