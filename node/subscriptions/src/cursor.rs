//! What a subscription has acknowledged, and how often each of the rest has been sent back.
//!
//! It keeps the holes and not the acknowledgements, so one message that is never acknowledged costs one bit however
//! far the others move on.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::offset_set::OffsetSet;

/// Counts are stored in pages of this many offsets.
pub(crate) const COUNT_PAGE_OFFSETS: u64 = 256;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Count {
    /// Of the entry.
    pub end: u64,
    pub redeliveries: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Cursor {
    /// Nothing from here on is acknowledged.
    pub(crate) frontier: u64,
    /// What is not, before the frontier.
    pub(crate) holes: OffsetSet,
    /// By the first offset of an entry that is not wholly acknowledged.
    pub(crate) counts: BTreeMap<u64, Count>,
    pub(crate) unsaved: Unsaved,
}

/// How the cursor differs from its records.
#[derive(Debug, Default)]
pub(crate) struct Unsaved {
    pub saved_frontier: Option<u64>,
    pub hole_pages: BTreeSet<u64>,
    pub count_pages: BTreeSet<u64>,
    /// A count has risen, which no consumer may see yet.
    pub has_risen: bool,
}

impl Cursor {
    pub fn at(offset: u64) -> Self {
        Self { frontier: offset, ..Self::default() }
    }

    /// The first offset that is not acknowledged.
    pub fn floor(&self) -> u64 {
        self.first_unacked(0)
    }

    pub fn first_unacked(&self, from: u64) -> u64 {
        if from >= self.frontier { from } else { self.holes.first_from(from).unwrap_or(self.frontier) }
    }

    pub fn is_acked(&self, offset: u64) -> bool {
        offset < self.frontier && !self.holes.contains(offset)
    }

    pub fn unacked_in(&self, range: &Range<u64>) -> u64 {
        let beyond = range.end.saturating_sub(range.start.max(self.frontier));
        if range.start >= self.frontier { beyond } else { beyond + self.holes.count_in(range) }
    }

    /// The messages before `end` that are not acknowledged.
    pub fn backlog(&self, end: u64) -> u64 {
        self.holes.count() + end.saturating_sub(self.frontier)
    }

    /// Returns how many were not acknowledged before.
    pub fn acknowledge(&mut self, range: Range<u64>) -> u64 {
        if range.is_empty() {
            return 0;
        }
        let (pages, before) = (&mut self.unsaved.hole_pages, self.holes.count());
        self.holes.remove(range.start..range.end.min(self.frontier), |page| _ = pages.insert(page));
        let newly = before - self.holes.count() + range.end.saturating_sub(range.start.max(self.frontier));
        self.holes.insert(self.frontier..range.start, |page| _ = pages.insert(page));
        self.frontier = self.frontier.max(range.end);
        if !self.counts.is_empty() {
            self.drop_finished_counts(range);
        }
        newly
    }

    pub(crate) fn drop_finished_counts(&mut self, range: Range<u64>) {
        let touched = self.counts.range(..range.end).rev().take_while(|(_, count)| count.end > range.start);
        let finished = touched.filter(|(start, count)| self.unacked_in(&(**start..count.end)) == 0);
        for start in Vec::from_iter(finished.map(|(start, _)| *start)) {
            self.counts.remove(&start);
            self.unsaved.count_pages.insert(start / COUNT_PAGE_OFFSETS);
        }
    }

    pub fn redeliveries(&self, start: u64) -> u32 {
        self.counts.get(&start).map_or(0, |count| count.redeliveries)
    }

    pub fn count_redelivery(&mut self, entry: Range<u64>) {
        let count = self.counts.entry(entry.start).or_insert(Count { end: entry.end, redeliveries: 0 });
        // Clients read it as a signed number.
        count.redeliveries = (count.redeliveries + 1).min(i32::MAX as u32);
        self.unsaved.count_pages.insert(entry.start / COUNT_PAGE_OFFSETS);
        self.unsaved.has_risen = true;
    }

    /// Everything before `offset` is acknowledged, and nothing else.
    pub fn reset(&mut self, offset: u64) {
        let Unsaved { hole_pages, count_pages, .. } = &mut self.unsaved;
        self.holes.remove(0..u64::MAX, |page| _ = hole_pages.insert(page));
        count_pages.extend(std::mem::take(&mut self.counts).into_keys().map(|start| start / COUNT_PAGE_OFFSETS));
        self.frontier = offset;
    }

    /// Nothing from `end` on is acknowledged, or has been sent back.
    pub fn clamp(&mut self, end: u64) {
        let Unsaved { hole_pages, count_pages, .. } = &mut self.unsaved;
        self.holes.remove(end..u64::MAX, |page| _ = hole_pages.insert(page));
        count_pages.extend(self.counts.split_off(&end).into_keys().map(|start| start / COUNT_PAGE_OFFSETS));
        self.frontier = self.frontier.min(end);
    }

    /// With the copy that the log keeps of its records.
    pub fn memory_bytes(&self) -> usize {
        2 * self.holes.memory_bytes() + 64 * self.counts.len()
    }
}
