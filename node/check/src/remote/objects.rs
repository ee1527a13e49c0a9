//! Which of a partition's objects are missing, unknown or of the wrong size.
//!
//! A finding is a suspect of two comparisons, the second under a view that is taken after the first. So a missing
//! object was absent between two views that both hold it, and an orphan was there before and after a view that does
//! not know it. No upload or expiry in flight can look like either.

use std::collections::BTreeSet;

use firn_records::Offset;
use firn_tier::{Copies, Object, ObjectName, RemoteView};

use super::comparison::{Comparison, Suspect};
use super::tour::Tour;
use super::{ALL_OFFSETS, Audit, part_of};
use crate::{CheckError, Finding, Kind, Subject};

const SUSPECTS_AT_ONCE: usize = 8192;

/// The objects that have a finding, and need no second one.
pub(super) type Faulty = BTreeSet<(ObjectName, Object)>;

type Suspicions = BTreeSet<(ObjectName, Object, Kind)>;

impl<S: Subject> Audit<'_, S> {
    /// What it returns is empty unless the check is deep.
    pub(super) async fn check_objects(
        &self,
        remote: &RemoteView,
        mut is_head_sound: bool,
    ) -> Result<Faulty, CheckError> {
        let (checker, mut faulty) = (self.checker, Faulty::new());
        let mut comparison = Comparison::new(checker, Tour::whole(self, remote, self.copies()), ALL_OFFSETS);
        loop {
            let mut suspicions = Suspicions::new();
            while suspicions.len() < SUSPECTS_AT_ONCE
                && let Some(Suspect { name, object, kind, .. }) = comparison.next().await?
            {
                suspicions.insert((name, object, kind));
            }
            // A deep check counts a segment once it has read it.
            if !checker.scope.is_deep {
                checker.count(|tally| tally.remote_segments += std::mem::take(&mut comparison.segment_count));
            }
            let is_last = suspicions.len() < SUSPECTS_AT_ONCE;
            self.confirm(suspicions, &mut is_head_sound, &mut faulty).await?;
            if is_last {
                return Ok(faulty);
            }
        }
    }

    fn copies(&self) -> Copies {
        if self.checker.scope.is_deep { Copies::Both } else { Copies::Either }
    }

    async fn confirm(
        &self,
        suspicions: Suspicions,
        is_head_sound: &mut bool,
        faulty: &mut Faulty,
    ) -> Result<(), CheckError> {
        let Some((first, last)) = suspicions.first().zip(suspicions.last()) else { return Ok(()) };
        let Some(later) = self.fresh().await? else { return Ok(()) };
        let bases = first.0.base_offset()..Offset(last.0.base_offset().0.saturating_add(1));
        let tour = Tour::within(self, &later, bases.clone(), self.copies());
        let (mut comparison, mut findings) = (Comparison::new(self.checker, tour, bases), Vec::new());
        while let Some(Suspect { name, object, kind, offsets, detail }) = comparison.next().await? {
            if !suspicions.contains(&(name, object, kind)) || (kind == Kind::Orphan && !*is_head_sound) {
                continue;
            }
            let key = name.key(&later.folder, object);
            if kind == Kind::Orphan && !later.has_head() && self.may_be_only_copy(name.base_offset()) {
                *is_head_sound = false;
                findings.push(self.lost_head(&later.folder, &key));
                continue;
            }
            // An orphan stands for all the objects of its name.
            let part = part_of(if kind == Kind::Orphan { name.objects()[0] } else { object });
            findings.push(Finding { offsets, ..self.finding(kind, part, key, detail) });
            if kind != Kind::Orphan && self.checker.scope.is_deep {
                faulty.insert((name, object));
            }
        }
        // A topic that has been deleted meanwhile loses its objects without a commit.
        if !findings.is_empty() && self.fresh().await?.is_some() {
            findings.into_iter().for_each(|finding| self.checker.found(finding));
        }
        Ok(())
    }

    fn may_be_only_copy(&self, base_offset: Offset) -> bool {
        let Some(local) = &self.view.local else { return true };
        base_offset < local.segments.first().map_or(local.bounds.end, |first| first.summary.base_offset)
    }
}
