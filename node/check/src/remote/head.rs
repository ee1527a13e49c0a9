//! Whether the bucket's head is the one that the node knows.

use firn_tier::{ObjectName, RemoteView};

use super::{Audit, Listing, kind_of};
use crate::{CheckError, Finding, Kind, Part, Subject, Tier};

impl<S: Subject> Audit<'_, S> {
    /// Returns whether the view may be trusted to know every object that is needed.
    pub(super) async fn check_head(&self) -> Result<bool, CheckError> {
        let known = self.view.remote.as_ref();
        // Without a node the view is the bucket's head, and is lacking only if that is damaged.
        if let (None, Some(known)) = (&self.view.local, known) {
            return if known.has_head() { Ok(true) } else { self.check_absent_head(&known.folder).await };
        }
        let folder = self.view.id.folder(&self.view.topic.name);
        self.checker.pace.admit(0).await;
        let found = match RemoteView::from_bucket(&*self.checker.store, self.view.id, folder.clone()).await? {
            Ok(found) => found,
            Err(flaw) => {
                let finding = self.finding(kind_of(&flaw), Part::Head, RemoteView::head_key(&folder), flaw.to_string());
                self.checker.found(Finding { offsets: known.and_then(RemoteView::offsets), ..finding });
                return Ok(false);
            }
        };
        let Some(before) = known else { return Ok(false) };
        if before.expects(&found) {
            return Ok(true);
        }
        let Some(after) = self.fresh().await? else { return Ok(false) };
        let came_between = (before.sequence() + 1..after.sequence()).contains(&found.sequence());
        if after.expects(&found) || (came_between && found.writer() == after.writer()) {
            return Ok(true);
        }
        self.checker.found(self.disagreement(&after, &found));
        Ok(false)
    }

    /// No second attempt begins before the first has left a head, so the objects of two show that it has been lost,
    /// however young they are.
    async fn check_absent_head(&self, folder: &str) -> Result<bool, CheckError> {
        let Some(key) = self.key_of_second_attempt(folder).await? else { return Ok(true) };
        if self.fresh().await?.is_none_or(|later| later.has_head()) {
            return Ok(true);
        }
        // A topic that has been deleted meanwhile loses its head too.
        if self.fresh().await?.is_some() {
            self.checker.found(self.lost_head(folder, &key));
        }
        Ok(false)
    }

    async fn key_of_second_attempt(&self, folder: &str) -> Result<Option<String>, CheckError> {
        let (mut listing, mut first) = (Listing::new(self.checker, format!("{folder}/")), None);
        while let Some(entry) = listing.next().await? {
            if let Some((name, _)) = entry.key.get(folder.len() + 1..).and_then(ObjectName::parse)
                && !first.get_or_insert(name).shares_attempt_with(name)
            {
                return Ok(Some(entry.key));
            }
        }
        Ok(None)
    }

    pub(super) fn lost_head(&self, folder: &str, witness_key: &str) -> Finding {
        let detail = format!("it is not there, and objects such as {witness_key:?} are");
        self.finding(Kind::Missing, Part::Head, RemoteView::head_key(folder), detail)
    }

    /// Blames whichever of the two is behind.
    fn disagreement(&self, known: &RemoteView, found: &RemoteView) -> Finding {
        let key = RemoteView::head_key(&known.folder);
        let Some(writer) = found.writer() else {
            let detail = format!("the node knows commit {} of it, and it is not there", known.sequence());
            return Finding { offsets: known.offsets(), ..self.finding(Kind::Missing, Part::Head, key, detail) };
        };
        let is_own = self.checker.data_dir.as_ref().is_some_and(|(_, claim)| *claim == writer);
        let whose = if is_own { "this node" } else { "another node" };
        let detail = format!(
            "the node knows commit {}, and the bucket has commit {}, written by {whose} at epoch {}",
            known.sequence(),
            found.sequence(),
            writer.epoch.0
        );
        match known.state_path().filter(|_| is_own && found.sequence() > known.sequence()) {
            Some(path) => {
                let kind = if known.has_head() { Kind::Mismatch } else { Kind::Missing };
                let finding = self.finding(kind, Part::State, path.display().to_string(), detail);
                Finding { tier: Tier::Local, offsets: found.offsets(), ..finding }
            }
            None => Finding { offsets: known.offsets(), ..self.finding(Kind::Mismatch, Part::Head, key, detail) },
        }
    }
}
