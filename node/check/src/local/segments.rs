//! Whether each segment's files are there, whole and sound.

use std::collections::BTreeSet;
use std::ops::Range;

use firn_io::DiskError;
use firn_log::{LocalFrames, LocalSegment, LocalShape, Stretch};
use firn_records::Offset;

use super::Audit;
use crate::{CheckError, Finding, Kind, Part, Subject};

impl<S: Subject> Audit<'_, S> {
    pub(super) async fn check_segments(&self) -> Result<(), CheckError> {
        let mut suspects = Vec::new();
        for segment in self.local.segments.iter().filter(|it| it.is_sealed || it.synced_bytes > 0) {
            match self.examine(segment).await {
                Ok(findings) if findings.is_empty() => {}
                outcome => suspects.push((&segment.log_path, outcome)),
            }
            self.checker.count(|tally| tally.local_segments += 1);
        }
        if suspects.is_empty() {
            return Ok(());
        }
        // No name is used twice, so a file that is needed now has been needed all along.
        let Some(later) = self.fresh().await? else { return Ok(()) };
        let needed = BTreeSet::from_iter(later.segments.iter().map(|segment| &segment.log_path));
        for (path, outcome) in suspects.into_iter().filter(|(path, _)| needed.contains(path)) {
            match outcome {
                Ok(findings) => findings.into_iter().for_each(|finding| self.checker.found(finding)),
                Err(error) => self.checker.unchecked(&path.display().to_string(), error),
            }
        }
        Ok(())
    }

    /// At most one finding for each of its two files. A sealed segment's size is in its index, so that is always read.
    async fn examine(&self, segment: &LocalSegment) -> Result<Vec<Finding>, DiskError> {
        self.checker.pace.admit(0).await;
        let mut frames = LocalFrames::open(&self.checker.disk, self.local, segment).await?;
        let fault = match &frames.shape {
            LocalShape { file_bytes: None, .. } => Some((Kind::Missing, segment.offsets(), "it is not there".into())),
            LocalShape { size_fault: Some(detail), .. } => Some((Kind::WrongSize, segment.offsets(), detail.clone())),
            _ if self.checker.scope.is_deep => {
                self.read(segment, &mut frames).await?.map(|(offsets, detail)| (Kind::Damaged, offsets, detail))
            }
            _ => None,
        };
        let of_log =
            |(kind, offsets, detail)| self.finding(kind, Part::Segment, &segment.log_path, Some(offsets), detail);
        let of_index =
            |kind, detail| self.finding(kind, Part::Index, &segment.index_path, Some(segment.offsets()), detail);
        let index = match frames.shape {
            LocalShape { is_index_missing: true, file_bytes: None, .. } => None,
            LocalShape { is_index_missing: true, .. } => Some(of_index(Kind::Missing, "it is not there".into())),
            LocalShape { index_fault, .. } => index_fault.map(|detail| of_index(Kind::Damaged, detail)),
        };
        Ok(fault.map(of_log).into_iter().chain(index).collect())
    }

    /// From the first offset that is lost to the last, or the whole segment if its damage has cost none; and why.
    async fn read(
        &self,
        segment: &LocalSegment,
        frames: &mut LocalFrames,
    ) -> Result<Option<(Range<Offset>, String)>, DiskError> {
        let (mut lost, mut places, mut paid_bytes) = (None::<(Range<Offset>, String)>, 0, 0);
        while let Some(stretch) = frames.next().await? {
            if let Stretch::Lost { offsets, reason } = stretch {
                let end = offsets.end;
                lost.get_or_insert((offsets, reason)).0.end = end;
                places += 1;
            }
            let size_bytes = frames.read_bytes() - std::mem::replace(&mut paid_bytes, frames.read_bytes());
            if size_bytes > 0 {
                self.checker.pay(size_bytes).await;
            }
        }
        Ok(match lost {
            Some((offsets, reason)) if places > 1 => {
                Some((offsets, format!("{reason}; that is the first of {places} places, with sound records between")))
            }
            Some(lost) => Some(lost),
            None => frames.flaw().map(|flaw| (segment.offsets(), format!("{flaw}; no record is affected"))),
        })
    }
}
