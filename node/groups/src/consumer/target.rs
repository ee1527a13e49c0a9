//! Working out what each member should end up with.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use firn_records::TopicId;

use super::assignors::Demand;
use super::pattern::SCAN_VISITS;
use super::{Assignor, Consumer, PARTITION_BYTES};
use crate::context::Context;

/// Leaves the shard to others between two steps of matching.
const SCAN_PAUSE_MS: i32 = 10;

impl Consumer {
    /// Starts a new epoch if `is_changed`, or if the target comes out differently. Topics that there is no memory for
    /// are left out, and tried again at the next heartbeat.
    pub(crate) fn retarget(&mut self, is_changed: bool, context: &mut Context) {
        context.is_touched = true;
        let mut is_complete = self.refresh_patterns(context);
        if self.next_scan.is_some() && !is_changed {
            self.catalog_number = Some(context.catalog_number);
            return;
        }
        let mut demands = self.demands(context);
        let topics =
            |demands: &BTreeMap<TopicId, Demand>| demands.iter().map(|(id, demand)| (*id, demand.partitions)).collect();
        let size_bytes =
            |topics: &BTreeMap<TopicId, u32>| topics.values().map(|count| *count as usize * PARTITION_BYTES).sum();
        let old_bytes = usize::max(size_bytes(&self.topics), self.held.len() * PARTITION_BYTES);
        if context.claim_growth(old_bytes, size_bytes(&topics(&demands))).is_err() {
            demands.retain(|id, demand| self.topics.get(id).map(|count| demand.partitions = *count).is_some());
            is_complete = false;
        }
        self.catalog_number = is_complete.then_some(context.catalog_number);
        let (topics, assignor) = (topics(&demands), self.vote(context));
        let grown = self.patterns.values_mut().map(|matches| std::mem::take(&mut matches.has_grown));
        let has_grown = grown.fold(false, |any, each| any | each);
        // A group that was just loaded has no topics yet, and a crash may have left it with parts of two targets.
        if !is_changed && !has_grown && !topics.is_empty() && topics == self.topics {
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
        let (mut visits, mut has_memory, mut has_paused) = (SCAN_VISITS, true, false);
        for pattern in used {
            let matches = self.patterns.entry(pattern.clone()).or_default();
            match matches.refresh(pattern, &mut visits, context) {
                Ok(()) => has_paused |= !matches.is_current(context),
                Err(_) => has_memory = false,
            }
        }
        self.next_scan = has_paused.then(|| context.after(SCAN_PAUSE_MS));
        has_memory
    }

    /// Members that subscribe alike are taken together, or this would cost members times topics.
    fn demands(&self, context: &Context) -> BTreeMap<TopicId, Demand> {
        let mut alike = BTreeMap::<_, Vec<usize>>::new();
        for (place, member) in self.members.values().enumerate() {
            alike.entry((&member.profile.topics, &member.profile.pattern)).or_default().push(place);
        }
        let mut wanted = BTreeMap::<(TopicId, u32), Vec<usize>>::new();
        for (kind, (names, pattern)) in alike.keys().enumerate() {
            let matched = pattern.iter().flat_map(|pattern| &self.patterns[pattern].names);
            for topic in names.iter().chain(matched).filter_map(|name| context.catalog.topic(name)) {
                wanted.entry((topic.id, topic.partitions)).or_default().push(kind);
            }
        }
        let (places, mut audiences) = (Vec::from_iter(alike.into_values()), BTreeMap::new());
        let demand = |((id, partitions), mut kinds): (_, Vec<usize>)| {
            kinds.dedup();
            let next_audience = audiences.len();
            let (audience, subscribers) = audiences.entry(kinds).or_insert_with_key(|kinds| {
                let mut subscribers: Vec<_> = kinds.iter().flat_map(|kind| &places[*kind]).copied().collect();
                subscribers.sort_unstable();
                (next_audience, Rc::<[usize]>::from(subscribers))
            });
            (id, Demand { partitions, audience: *audience, subscribers: subscribers.clone() })
        };
        wanted.into_iter().map(demand).collect()
    }

    /// A tie goes to the assignor that is listed first.
    fn vote(&self, context: &Context) -> Assignor {
        let votes = |assignor| self.members.values().filter(|member| member.profile.assignor == Some(assignor)).count();
        context.settings.assignors().min_by_key(|assignor| std::cmp::Reverse(votes(*assignor))).unwrap_or_default()
    }
}
