//! Lets readers pass offsets that no segment has.

use std::ops::Range;

use firn_log::{SegmentNumber, Stretch, Summary};
use firn_records::Offset;
use firn_tier::{Object, Place, RemoteView};

use super::mending::log_start;
use super::{Attempt, Mending, Outcome, Step};
use crate::Subject;
use crate::remote::Listing;

impl<S: Subject> Mending<'_, S> {
    /// A gap at the log's start moves that. One between the tiers becomes a remote segment without records.
    pub(super) async fn close_gap(&self, step: &mut Step) -> Attempt {
        self.require_node()?;
        let (view, gap) = (self.view(step).await?, step.finding.offsets.clone().ok_or(Outcome::Needless)?);
        let remote = self.require_sound_head(&view).await?;
        let local_start = view.local.as_ref().ok_or(Outcome::Needless)?.bounds.local;
        let start = log_start(&view);
        let held = remote.offsets().filter(|held| held.end >= start).unwrap_or(local_start..local_start);
        let is_first = gap == (start..held.start.min(local_start));
        if !is_first && gap != (held.end..local_start) {
            return Err(Outcome::Refused("the gap has moved, or is not one that a repair can close".into()));
        }
        self.require_no_objects(remote, &gap).await?;
        step.lost = vec![gap.clone()];
        let logs = self.permitted_logs(true)?;
        if is_first {
            return Ok(logs.log.trim(logs.local, gap.end, local_start).await?);
        }
        let last = logs.remote.segment_after(Offset(gap.start.0 - 1)).await?.ok_or(Outcome::Needless)?;
        let time_ms = last.last_append_ms;
        let summary = Summary {
            number: SegmentNumber(last.number.0 + 1),
            base_offset: gap.start,
            end_offset: gap.end,
            first_append_ms: time_ms,
            last_append_ms: time_ms,
            ..last
        };
        let mut scratch = logs.log.scratch(logs.local, summary, Vec::new()).await?;
        scratch.epoch = self.epoch();
        scratch.push(Stretch::Lost { offsets: gap, reason: String::new() }).await?;
        Ok(logs.remote.offload(&[scratch.into_sealed().await?]).await?)
    }

    /// An old head that was put back has forgotten segments that are still there.
    async fn require_no_objects(&self, remote: &RemoteView, gap: &Range<Offset>) -> Attempt {
        let mut listing = Listing::new(self.checker, format!("{}/", remote.folder));
        while let Some(entry) = listing.next().await? {
            let key = &entry.key;
            if let Some(Place::Partition { object: Some((name, Object::Data)), .. }) = Place::of(key)
                && gap.contains(&name.base_offset())
            {
                return Err(Outcome::Refused(format!(
                    "{key:?} may have these records: stop the node, move the partition's head and remote.state away, \
                     and repair, which takes in every segment that is described; or else delete that object"
                )));
            }
        }
        Ok(())
    }
}
