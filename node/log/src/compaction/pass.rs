//! One pass over one partition.

use std::mem::take;

use firn_io::{off_shard, random_id, wall_ms, yield_if_needed};
use firn_records::Offset;

use super::key_map::KeyMap;
use super::sieve::{Sieve, Work};
use super::source::Source;
use super::{PassError, PassOptions, PassReport};
use crate::draft::Draft;
use crate::error::ReadError;
use crate::frame::Frame;
use crate::journal::Entry;
use crate::log::Log;
use crate::partition::Partition;
use crate::segment::{SegmentId, Summary};

/// A segment above this size is merged only with followers that come to a quarter of it, or each small one would cost a
/// copy of it. That leaves a few more segments, of sizes that fall geometrically.
const SMALL_SEGMENT_BYTES: u64 = 256 << 10;

struct Pass<'a> {
    log: &'a Log,
    partition: &'a Partition,
    options: PassOptions,
    is_wanted: &'a dyn Fn() -> bool,
    sieve: Sieve,
    report: PassReport,
}

impl Log {
    /// Runs one pass, for as long as `is_wanted`. Neither another pass nor an offload of the partition may overlap it.
    pub async fn compact(
        &self,
        partition: &Partition,
        options: PassOptions,
        is_wanted: &dyn Fn() -> bool,
    ) -> (PassReport, Result<(), PassError>) {
        let (sieve, report) = Default::default();
        let mut pass = Pass { log: self, partition, options, is_wanted, sieve, report };
        let outcome = pass.run().await;
        (PassReport { undecoded: pass.sieve.undecoded, ..pass.report }, outcome)
    }
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<(), PassError> {
        let mut cleaning = self.partition.state.borrow().cleaning.clone();
        let start_offset = self.partition.bounds().start;
        let from = cleaning.clean_offset.max(start_offset);
        let goal = self.options.end_offset.max(from);
        let horizon = cleaning.expire(self.options.tombstones_until_ms);
        // Only a record that is durable may replace another, and a segment can be sealed before its records are.
        self.log.settle().await;

        let (secret, max_bytes) = (random_id(), self.options.key_map_bytes);
        let keys = off_shard(move || KeyMap::new(secret, max_bytes, goal.0 - from.0)).await;
        self.sieve = Sieve { keys, start_offset, dirty: from..goal, horizon, ..Sieve::default() };
        self.map().await?;
        let reached = self.sieve.dirty.end;
        self.rewrite_all(if reached > from { reached } else { horizon }, Work::Sift).await?;
        // What has just shrunk may now fit together.
        self.rewrite_all(reached, Work::Copy).await?;

        self.check()?;
        (cleaning.clean_offset, cleaning.goal_offset) = (self.sieve.covered_offset(), goal);
        if self.sieve.has_new_tombstones {
            cleaning.mark(wall_ms());
        }
        self.partition.state.borrow_mut().cleaning = cleaning.clone();
        self.log.journal.append(&Entry::Cleaned { partition: self.partition.id(), cleaning });
        self.log.settle().await;
        Ok(())
    }

    fn check(&self) -> Result<(), PassError> {
        let goes_on = (self.is_wanted)() && !self.partition.is_dropped.get() && !self.log.is_closed.get();
        if goes_on { Ok(()) } else { Err(PassError::Unwanted) }
    }

    async fn map(&mut self) -> Result<(), PassError> {
        let mut offset = self.sieve.dirty.start;
        while offset < self.sieve.dirty.end
            && let Some(summary) = self.partition.with_segments(offset, |segments| segments.next().copied())
            && summary.base_offset < self.sieve.dirty.end
        {
            match self.scan(&summary, offset, Work::Map).await {
                // It has expired, and so has all that it could replace.
                Ok(()) | Err(PassError::Read(ReadError::Moved)) => offset = summary.end_offset,
                Err(error) => return Err(error),
            }
            // The segment is rewritten whole, so its rest is mapped too. Stopping at the overflow would cost a copy of
            // it for every mapful of records, rather than of keys.
            if self.sieve.overflow.is_some() {
                self.sieve.dirty.end = self.sieve.dirty.end.min(summary.end_offset);
            }
        }
        Ok(())
    }

    /// Goes through a segment without writing, up to the first record that has to go.
    async fn scan(&mut self, summary: &Summary, from: Offset, work: Work) -> Result<(), PassError> {
        let mut source = Source::open(self.log, self.partition, summary, from).await?;
        self.sieve.has_removed = false;
        while source.offset() < summary.end_offset.min(self.sieve.dirty.end) && !self.sieve.has_removed {
            self.step(&mut source, work).await?;
        }
        Ok(())
    }

    async fn step(&mut self, source: &mut Source, work: Work) -> Result<Vec<Frame>, PassError> {
        self.check()?;
        if source.frames.is_empty() {
            self.report.read_bytes += source.read(self.partition).await?;
        }
        let (mut sieve, mut frames) = (take(&mut self.sieve), take(&mut source.frames));
        let step = move || {
            let output = sieve.step(&mut frames, work);
            (sieve, frames, output)
        };
        let output;
        (self.sieve, source.frames, output) = off_shard(step).await;
        Ok(output)
    }

    /// Takes the sealed segments that start before `end`, oldest first.
    async fn rewrite_all(&mut self, end: Offset, work: Work) -> Result<(), PassError> {
        let mut offset = Offset(0);
        loop {
            self.check()?;
            let group = self.group(offset, end);
            let Some(last) = group.last() else { return Ok(()) };
            match self.rewrite(&group, work).await {
                Ok(()) => offset = last.end_offset,
                // The front of the group has expired. The rest of it is taken again.
                Err(PassError::Read(ReadError::Moved)) => {}
                Err(error) => return Err(error),
            }
            yield_if_needed().await;
        }
    }

    /// The segments from `offset` on that are to become one.
    fn group(&self, offset: Offset, end: Offset) -> Vec<Summary> {
        let end = end.min(self.partition.sealed_offset());
        let (mut group, mut size_bytes) = (Vec::<Summary>::new(), 0);
        self.partition.with_segments(offset, |segments| {
            for segment in segments.take_while(|segment| segment.base_offset < end) {
                size_bytes += segment.size_bytes;
                let span_ms = |first: &Summary| segment.last_append_ms.saturating_sub(first.first_append_ms);
                let is_over =
                    |first| size_bytes > self.options.segment_bytes || span_ms(first) > self.options.merge_span_ms;
                if group.first().is_some_and(is_over) {
                    break;
                }
                group.push(*segment);
            }
        });
        if let Some((first, rest)) = group.split_first()
            && first.size_bytes > SMALL_SEGMENT_BYTES.max(4 * rest.iter().map(|it| it.size_bytes).sum::<u64>())
        {
            group.truncate(1);
        }
        group
    }

    async fn rewrite(&mut self, group: &[Summary], work: Work) -> Result<(), PassError> {
        if let [only] = group {
            if work == Work::Copy {
                return Ok(());
            }
            self.scan(only, only.base_offset, work).await?;
            if !self.sieve.has_removed {
                return Ok(());
            }
        }
        let first = self.partition.state.borrow().id_of(&group[0]);
        if !self.partition.state.borrow().holds(&first) {
            return Err(ReadError::Moved.into());
        }
        let summary = Summary { end_offset: group[group.len() - 1].end_offset, ..first.summary };
        let id = SegmentId { summary, rewrites: first.rewrites + 1 };
        match self.replace(id, group, work).await {
            Ok(replaced) => Ok(self.log.remove_segments(self.partition, &replaced).await?),
            Err(error) => {
                self.log.files.remove_draft(self.partition, &id).await?;
                Err(error)
            }
        }
    }

    /// Writes the segment `id` from `group`, and puts it in their place. Returns them.
    async fn replace(&mut self, id: SegmentId, group: &[Summary], work: Work) -> Result<Vec<SegmentId>, PassError> {
        let mut draft = Draft::create(&self.log.options.disk, self.partition, id).await?;
        let mut producers = Vec::new();
        for summary in group {
            let mut source = Source::open(self.log, self.partition, summary, summary.base_offset).await?;
            while source.offset() < summary.end_offset {
                draft.push(self.step(&mut source, work).await?).await?;
            }
            producers = source.segment.producers().to_vec();
        }
        let new = draft.finish(producers).await?;
        self.check()?;
        let replaced = self.log.adopt_draft(self.partition, new).await.ok_or(ReadError::Moved)?;
        let old_bytes: u64 = replaced.iter().map(|old| old.summary.size_bytes).sum();
        self.report.removed_bytes += old_bytes.saturating_sub(new.summary.size_bytes);
        Ok(replaced)
    }
}
