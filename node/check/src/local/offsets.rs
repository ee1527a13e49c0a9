//! Whether each offset of a partition is in a segment of one tier or the other, and `remote.state`, which says so.

use std::ops::Range;

use firn_records::Offset;
use firn_tier::RemoteView;

use super::Audit;
use super::files::STATE_FILE;
use crate::{CheckError, Finding, Kind, Part, Subject, Tier};

impl<S: Subject> Audit<'_, S> {
    /// A running node goes by its memory, but its next start will need the file.
    pub(super) async fn check_state(&self) -> Result<(), CheckError> {
        let (folder, directory) = (self.local.folder.clone(), self.local.directory.clone());
        let known = self.view.remote.as_ref();
        let (kind, detail) = match RemoteView::from_disk(&self.checker.disk, self.view.id, folder, directory).await? {
            Err(flaw) => (Kind::Damaged, flaw.to_string()),
            Ok(stored) if !stored.has_head() && known.is_some_and(RemoteView::has_head) => {
                (Kind::Missing, "it is not there, and the node needs it at its next start".into())
            }
            Ok(_) => return Ok(()),
        };
        if self.fresh().await?.is_some() {
            self.checker.found(self.state_finding(kind, detail));
        }
        Ok(())
    }

    fn state_finding(&self, kind: Kind, detail: String) -> Finding {
        let evicted = Some(self.local.bounds.start..self.local.bounds.local).filter(|offsets| !offsets.is_empty());
        self.finding(kind, Part::State, &self.local.directory.join(STATE_FILE), evicted, detail)
    }

    /// A view is of one moment in both tiers, so these need no second one.
    pub(super) async fn check_offsets(&self) -> Result<(), CheckError> {
        for [before, after] in self.local.segments.array_windows().filter(|[before, _]| before.is_sealed) {
            let (end, base) = (before.summary.end_offset, after.summary.base_offset);
            if end != base {
                let kind = if end < base { Kind::Gap } else { Kind::Overlap };
                let detail = format!("it starts at offset {base}, and the segment before it ends at {end}");
                let offsets = Some(end.min(base)..end.max(base));
                self.checker.found(self.finding(kind, Part::Segment, &after.log_path, offsets, detail));
            }
        }
        match &self.view.remote {
            Some(remote) => self.check_tiers(remote).await,
            None => Ok(()),
        }
    }

    async fn check_tiers(&self, remote: &RemoteView) -> Result<(), CheckError> {
        let bounds = self.local.bounds;
        let held = remote.offsets().unwrap_or(bounds.start..bounds.start);
        let report = |kind, offsets: Range<Offset>, detail: &str| {
            if !offsets.is_empty() {
                let finding = self.finding(kind, Part::Segment, &self.local.directory, Some(offsets), detail.into());
                self.checker.found(finding);
            }
        };
        report(Kind::Overlap, bounds.end.max(held.start)..held.end, "the bucket has offsets that the node will reuse");
        report(Kind::Gap, bounds.start..held.start.min(bounds.local), "the log starts before its oldest segment");
        let between = held.end.max(bounds.start)..bounds.local;
        if between.is_empty() || self.is_left_to_remote_check(remote).await {
            return Ok(());
        }
        if remote.has_head() {
            report(Kind::Gap, between, "the local segments start after the end of those that remote.state knows");
        } else {
            let detail = "it is not there, and only the bucket has the oldest records".into();
            self.checker.found(self.state_finding(Kind::Missing, detail));
        }
        Ok(())
    }

    /// The bucket has a later head, for which the check of that tier blames `remote.state`.
    async fn is_left_to_remote_check(&self, remote: &RemoteView) -> bool {
        if !self.checker.scope.has_tier(Tier::Remote) {
            return false;
        }
        let found = RemoteView::from_bucket(&*self.checker.store, self.view.id, self.local.folder.clone()).await;
        matches!(found, Ok(Ok(found)) if found.sequence() > remote.sequence() && !remote.expects(&found))
    }
}
