//! Mends a segment's files and objects.
//!
//! A copy is only ever replaced by frames that were verified as they were written, and the new one is durable before
//! the old one goes. The local copy is mended first, and is then the source of the remote one.

use std::ops::Range;

use firn_log::Rewrite;
use firn_records::Offset;
use firn_tier::{Object, TierError};

use super::copies::Copies;
use super::mending::log_start;
use super::{Action, Attempt, Logs, Mending, Outcome, Step};
use crate::{Part, Subject, Tier, View};

/// What all of both copies has shown.
struct Diagnosis {
    is_local_damaged: bool,
    is_local_index_damaged: bool,
    is_remote_damaged: bool,
    lost: Vec<Range<Offset>>,
}

impl<S: Subject> Mending<'_, S> {
    pub(super) async fn mend_segment(&self, step: &mut Step) -> Attempt {
        let (tier, part) = (step.finding.tier, step.finding.part);
        let offset = step.finding.offsets.as_ref().ok_or(Outcome::Needless)?.start;
        let mut view = self.view(step).await?;
        let is_open = |view: &View| {
            let mut segments = view.local.iter().flat_map(|local| &local.segments);
            segments.any(|it| !it.is_sealed && it.summary.base_offset <= offset)
        };
        if let Some(logs) = self.logs.filter(|_| self.consent.acts && tier == Tier::Local && is_open(&view)) {
            logs.log.seal_now(logs.local).await?;
            view = self.view(step).await?;
        }
        let copies = Copies::find(self.checker, &view, tier, offset).await?;
        step.finding.offsets = Some(copies.offsets());
        match (tier, part) {
            (_, Part::Segment) => {}
            (Tier::Local, _) if self.rebuild_local_index(&copies).await? => return Ok(()),
            (Tier::Remote, _) if self.rebuild_description(&view, &copies, part).await? => return Ok(()),
            _ => {}
        }
        self.replace_copies(&view, &copies, step).await
    }

    /// Returns false if it is the frames that need mending.
    async fn rebuild_local_index(&self, copies: &Copies<'_>) -> Attempt<bool> {
        let mut copy = copies.open(self.checker, Tier::Local).await?.ok_or(Outcome::Needless)?;
        if !copy.is_sound().await? {
            return Ok(false);
        }
        let logs = self.permitted_logs(false)?;
        logs.log.rebuild_index(logs.local, copies.summary.base_offset).await?;
        Ok(true)
    }

    /// Rebuilds the remote index or manifest from the other. Returns false if that is of no use either.
    async fn rebuild_description(&self, view: &View, copies: &Copies<'_>, part: Part) -> Attempt<bool> {
        let copy = copies.open(self.checker, Tier::Remote).await?.ok_or(Outcome::Needless)?;
        if !copy.has_remote_index() {
            return Ok(false);
        }
        let base_offset = copies.summary.base_offset;
        let outcome = if part == Part::Manifest {
            self.permitted_logs(false)?.remote.rebuild_manifest(base_offset).await
        } else if self.require_node().is_ok() {
            self.permitted_logs(false)?.remote.rebuild_index(base_offset).await
        } else {
            self.consent.allows(false)?;
            let folder = view.id.folder(&view.topic.name);
            firn_tier::rebuild_index(&*self.checker.store, view.id, &folder, base_offset).await
        };
        match outcome {
            Err(TierError::Damaged(_)) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    async fn replace_copies(&self, view: &View, copies: &Copies<'_>, step: &mut Step) -> Attempt {
        self.require_node()?;
        let mut diagnosis = self.diagnose(copies).await?;
        diagnosis.is_remote_damaged |= step.finding.tier == Tier::Remote && step.finding.part != Part::Segment;
        step.action = match (diagnosis.is_local_damaged, diagnosis.is_remote_damaged) {
            (false, false) => return Err(Outcome::Needless),
            (false, true) if copies.local.is_some() => Action::UploadAgain,
            (true, false) if copies.remote.is_some() => Action::FallBack,
            _ => Action::KeepSoundFrames,
        };
        // What lies before the log's start is on its way out anyway.
        let served = diagnosis.lost.iter().map(|lost| lost.start.max(log_start(view))..lost.end);
        let lost = Vec::from_iter(served.filter(|lost| !lost.is_empty()));
        if !lost.is_empty() {
            self.require_sound_head(view).await?;
            self.require_no_unread_object(copies).await?;
        }
        step.lost = lost;
        let logs = self.permitted_logs(!step.lost.is_empty())?;

        let base_offset = copies.summary.base_offset;
        if diagnosis.is_local_damaged {
            let rewrite = logs.log.rewrite(logs.local, base_offset).await?;
            self.fill(rewrite, copies, &diagnosis.lost).await?.commit().await?;
        } else if diagnosis.is_local_index_damaged {
            logs.log.rebuild_index(logs.local, base_offset).await?;
        }
        if diagnosis.is_remote_damaged { self.upload(logs, copies, &diagnosis.lost).await } else { Ok(()) }
    }

    async fn diagnose(&self, copies: &Copies<'_>) -> Attempt<Diagnosis> {
        let mut merged = copies.merged(self.checker).await?;
        while merged.next().await?.is_some() {}
        let mut is_damaged = [false; 2];
        for (is_damaged, copy) in is_damaged.iter_mut().zip([&mut merged.local, &mut merged.remote]) {
            if let Some(copy) = copy {
                *is_damaged = !copy.is_sound().await?;
            }
        }
        let [is_local_damaged, is_remote_damaged] = is_damaged;
        let is_local_index_damaged = merged.local.is_some_and(|copy| !copy.has_sound_index());
        Ok(Diagnosis { is_local_damaged, is_local_index_damaged, is_remote_damaged, lost: merged.lost })
    }

    /// A `.log` object that nobody has read is not known to be lost, and a replacement would delete it.
    async fn require_no_unread_object(&self, copies: &Copies<'_>) -> Attempt {
        let Some((view, segment)) = &copies.remote else { return Ok(()) };
        if copies.open(self.checker, Tier::Remote).await?.is_some_and(|it| it.has_remote_index()) {
            return Ok(());
        }
        let key = segment.name().key(&view.folder, Object::Data);
        match self.checker.store.size(&key).await {
            Ok(_) => Err(Outcome::Refused(format!(
                "{key:?} may be sound, but cannot be read without its index or manifest: put either back; or move \
                 the object out of the prefix, and repair again to give up its records"
            ))),
            Err(error) if error.kind == firn_store::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn upload(&self, logs: Logs<'_>, copies: &Copies<'_>, lost: &[Range<Offset>]) -> Attempt {
        let Some((view, segment)) = &copies.remote else { return Ok(()) };
        let sealed = if copies.local.is_some() {
            logs.log.open_sealed(logs.local, copies.summary.base_offset, 1).await?.pop().ok_or(Outcome::Needless)?
        } else {
            let producers = segment.read_manifest(&*self.checker.store, self.checker.keys.as_ref(), view).await?;
            let scratch = logs.log.scratch(logs.local, copies.summary, producers.unwrap_or_default()).await?;
            self.fill(scratch, copies, lost).await?.into_sealed().await?
        };
        Ok(logs.remote.replace(&sealed).await?)
    }

    /// Fails unless exactly `lost` is lost again: a disk that is going bad may give less each time.
    async fn fill<'r>(
        &self,
        mut new: Rewrite<'r>,
        copies: &Copies<'_>,
        lost: &[Range<Offset>],
    ) -> Attempt<Rewrite<'r>> {
        new.epoch = self.epoch();
        let copy = async {
            let mut merged = copies.merged(self.checker).await?;
            while let Some(stretch) = merged.next().await? {
                new.push(stretch).await?;
            }
            let has_changed = || Outcome::Failed("the segment read differently the second time: repair again".into());
            (merged.lost == lost).then_some(()).ok_or_else(has_changed)
        };
        match copy.await {
            Ok(()) => Ok(new),
            Err(outcome) => new.abandon().await.map_or_else(|error| Err(error.into()), |()| Err(outcome)),
        }
    }
}
