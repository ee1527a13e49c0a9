//! The commit protocol: record an intent, write objects, swap the head, record the head, delete its garbage.
//!
//! A swap that timed out may land at any later time, so reading the head cannot show that an attempt has failed. An
//! attempt in doubt is instead raced by a *void* head: the old contents, with the attempt's objects as garbage. Both
//! carry the attempt's id and replace the same version, so exactly one is ever committed, and it says what to delete.

use firn_store::{Condition, ErrorKind, Version};

use crate::format::{AttemptId, Garbage, Head, Intent, State};
use crate::{RemoteLog, TierError};

impl RemoteLog {
    /// Whether [`Self::tidy`] has work to do.
    pub fn needs_tidying(&self) -> bool {
        let state = self.state();
        self.fenced.borrow().is_none() && (state.intent.is_some() || !state.garbage().is_empty())
    }

    /// Whether an attempt was cut short, and its outcome is not known yet.
    pub fn is_undecided(&self) -> bool {
        self.fenced.borrow().is_none() && self.state().intent.is_some()
    }

    /// Finishes or undoes an attempt that was cut short, and deletes what the head has dropped.
    pub async fn tidy(&self) -> Result<(), TierError> {
        self.settle().await?;
        self.sweep(0).await
    }

    /// The head that an attempt starts from.
    pub(crate) fn draft(&self, attempt: AttemptId) -> Head {
        let state = self.state();
        Head { garbage: state.garbage().to_vec(), ..state.head.successor(attempt, self.tier.claim) }
    }

    /// Comes before an attempt's first write to the bucket.
    pub(crate) async fn intend(&self, attempt: AttemptId, objects: Vec<Garbage>) -> Result<(), TierError> {
        let state = self.state();
        assert!(state.intent.is_none(), "changes to one partition do not overlap");
        self.save(State { intent: Some(Intent { attempt, objects }), ..State::clone(&state) }).await
    }

    /// Decides the attempt that is in doubt, if there is one.
    pub(crate) async fn settle(&self) -> Result<(), TierError> {
        if let Some(fenced) = self.fenced.borrow().clone() {
            return Err(fenced);
        }
        let Some(void) = self.void_head() else { return Ok(()) };
        self.commit(void).await
    }

    /// The head that undoes the attempt in doubt, if there is one.
    pub(crate) fn void_head(&self) -> Option<Head> {
        let state = self.state();
        let intent = state.intent.as_ref()?;
        let mut void = self.draft(intent.attempt);
        void.garbage.extend(&intent.objects);
        Some(void)
    }

    /// Ends the recorded attempt with `head`, or with another head of that attempt if one got there first.
    pub(crate) async fn commit(&self, head: Head) -> Result<(), TierError> {
        let (head, version) = self.swap(head).await?;
        let (bytes, segments) = (self.size_bytes(), self.segment_count());
        self.save(State::committed(head, version)).await?;
        self.tier.metrics.offload_bytes.add(self.size_bytes().saturating_sub(bytes));
        self.tier.metrics.offload_segments.add(self.segment_count().saturating_sub(segments));
        Ok(())
    }

    async fn swap(&self, head: Head) -> Result<(Head, Version), TierError> {
        let (store, key, known) = (&self.tier.store, Head::key(&self.folder), self.state());
        let mut expected = known.version.clone();
        let mut may_retry = true;
        loop {
            let condition = expected.clone().map_or(Condition::Absent, Condition::Matches);
            let failure = match store.put(&key, vec![head.encode(self.id)], condition).await {
                Ok(version) => return Ok((head, version)),
                Err(failure) => failure,
            };
            let object = match store.get(&key).await {
                Ok(object) => object,
                Err(error) if error.kind == ErrorKind::NotFound && expected.is_some() => {
                    return Err(TierError::unreadable(error));
                }
                Err(_) => return Err(failure.into()),
            };
            let found = Head::decode(&object.body, self.id).map_err(|error| TierError::damaged(&key, error))?;
            if found.attempt == head.attempt {
                return Ok((found, object.version));
            }
            if found.attempt != known.head.attempt {
                // The intent stays and nothing is deleted: the other writer may have built on this very attempt.
                return Err(self
                    .fenced
                    .borrow_mut()
                    .insert(TierError::fenced(&key, found.epoch().unwrap_or(0)))
                    .clone());
            }
            // The same head has another version once the bucket has been copied or the object put back.
            if expected.as_ref() == Some(&object.version) || !std::mem::take(&mut may_retry) {
                return Err(failure.into());
            }
            expected = Some(object.version);
        }
    }
}
