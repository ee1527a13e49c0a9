//! Merges a partition's listing with a tour of its head. Both come in the order of offsets, so neither is kept.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use firn_records::Offset;
use firn_store::Entry;
use firn_tier::{Object, ObjectName, RemotePage, RemoteSegment, Step};

use super::kind_of;
use super::listing::Listing;
use super::tour::Tour;
use crate::{CheckError, Checker, Kind, Subject};

/// What would be a finding if the partition stood still.
pub(super) struct Suspect {
    pub name: ObjectName,
    pub object: Object,
    pub kind: Kind,
    /// `None` for an orphan.
    pub offsets: Option<Range<Offset>>,
    pub detail: String,
}

pub(super) struct Comparison<'a, S> {
    checker: &'a Checker<S>,
    tour: Tour<'a, S>,
    listing: Listing<'a, S>,
    /// Of what is listed, only the objects with these base offsets count.
    bases: Range<Offset>,
    /// The step whose objects are being looked for.
    step: Option<Step>,
    /// Listed, and not claimed by a step. All but the last have one base offset.
    unclaimed: BTreeMap<ObjectName, BTreeMap<Object, Entry>>,
    is_listed: bool,
    /// The end of the last page that could not be read. What lies below such a page is no orphan.
    hidden_until: Offset,
    suspects: VecDeque<Suspect>,
    pub segment_count: u64,
}

impl<'a, S: Subject> Comparison<'a, S> {
    pub fn new(checker: &'a Checker<S>, tour: Tour<'a, S>, bases: Range<Offset>) -> Self {
        let [first, last] = [bases.start.0, bases.end.0.saturating_sub(1)].map(|base| format!("{base:020}"));
        let shared = first.bytes().zip(last.bytes()).take_while(|(one, other)| one == other).count();
        Self {
            checker,
            listing: Listing::new(checker, format!("{}/{}", tour.view().folder, &first[..shared])),
            tour,
            bases,
            step: None,
            unclaimed: BTreeMap::new(),
            is_listed: false,
            hidden_until: Offset(0),
            suspects: VecDeque::new(),
            segment_count: 0,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Suspect>, CheckError> {
        while self.suspects.is_empty() {
            if self.step.is_none() {
                self.step = self.tour.next().await?;
            }
            let wanted = self.step.as_ref().map(|step| step.name().base_offset());
            let first = self.unclaimed.keys().next().map(|name| name.base_offset());
            let last = self.unclaimed.keys().next_back().map(|name| name.base_offset());
            if !self.is_listed && first == last {
                self.list_one().await?;
            } else if first.is_some_and(|first| wanted.is_none_or(|wanted| first < wanted)) {
                self.give_up_first();
            } else {
                match self.step.take() {
                    Some(Step::Segment(segment)) => self.claim_segment(&segment),
                    Some(Step::Page(page)) => self.claim_page(page),
                    None => break,
                }
            }
        }
        Ok(self.suspects.pop_front())
    }

    async fn list_one(&mut self) -> Result<(), CheckError> {
        let Some(entry) = self.listing.next().await? else {
            self.is_listed = true;
            return Ok(());
        };
        let file = entry.key.get(self.tour.view().folder.len() + 1..);
        match file.and_then(ObjectName::parse) {
            Some((name, object)) if self.bases.contains(&name.base_offset()) => {
                self.unclaimed.entry(name).or_default().insert(object, entry);
            }
            Some((name, _)) => self.is_listed = name.base_offset() >= self.bases.end,
            None => {}
        }
        Ok(())
    }

    fn give_up_first(&mut self) {
        let Some((name, entries)) = self.unclaimed.pop_first() else { return };
        let is_old = entries.values().all(|entry| self.checker.scope.is_past_grace(entry.modified_ms));
        if let Some(&object) = entries.keys().next()
            && is_old
            && name.base_offset() >= self.hidden_until
            && !self.tour.view().is_in_flight(name)
        {
            let size_bytes: u64 = entries.values().map(|entry| entry.size_bytes).sum();
            let detail = format!("the head does not lead to it (objects: {}, bytes: {size_bytes})", entries.len());
            self.suspects.push_back(Suspect { name, object, kind: Kind::Orphan, offsets: None, detail });
        }
    }

    fn claim_segment(&mut self, segment: &RemoteSegment) {
        self.segment_count += 1;
        let (name, entries) = (segment.name(), self.unclaimed.remove(&segment.name()).unwrap_or_default());
        // Without the records, what describes them is beside the point.
        let count = if entries.contains_key(&Object::Data) { usize::MAX } else { 1 };
        for (object, size_bytes) in segment.objects().into_iter().take(count) {
            if let Some((kind, detail)) = fault(entries.get(&object), size_bytes) {
                self.suspects.push_back(Suspect { name, object, kind, offsets: Some(segment.offsets()), detail });
            }
        }
    }

    fn claim_page(&mut self, page: RemotePage) {
        let (name, object) = (page.name, Object::Page);
        if !page.is_read() {
            self.hidden_until = self.hidden_until.max(page.offsets.end);
        }
        let entries = self.unclaimed.remove(&name).unwrap_or_default();
        let flaw = page.remote.and_then(Result::err).map(|flaw| (kind_of(&flaw), flaw.to_string()));
        if let Some((kind, detail)) = fault(entries.get(&object), page.size_bytes).or(flaw) {
            self.suspects.push_back(Suspect { name, object, kind, offsets: Some(page.offsets), detail });
        }
    }
}

fn fault(entry: Option<&Entry>, size_bytes: u64) -> Option<(Kind, String)> {
    match entry.map(|entry| entry.size_bytes) {
        None => Some((Kind::Missing, format!("it was written with {size_bytes} bytes, and is not there"))),
        Some(found) if found == size_bytes => None,
        Some(found) => Some((Kind::WrongSize, format!("it was written with {size_bytes} bytes, and has {found}"))),
    }
}
