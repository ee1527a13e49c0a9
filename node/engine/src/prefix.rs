//! Whether the bucket answers, and its prefix is still this node's.

use std::cell::Cell;
use std::time::Duration;

use firn_io::{Moment, Permits, Signal, now, timeout};
use firn_tier::{PrefixError, check_prefix};

use crate::engine::Engine;

const OWNER_CHECK: Duration = Duration::from_secs(10);
const PROBE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a probe's outcome stands for the state of the bucket.
const PROBE_LIFE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(1);

/// The request that comes before an eviction. A shard's partitions share it.
pub(crate) struct Probe {
    turn: Permits,
    /// When the last one ended, and whether it succeeded.
    last: Cell<Option<(Moment, bool)>>,
    /// On the catalog's shard: there is a sign of another writer, so the owner is checked without delay.
    is_in_question: Cell<bool>,
    questioned: Signal,
}

impl Probe {
    pub fn new() -> Self {
        Self {
            turn: Permits::new(1),
            last: Cell::default(),
            is_in_question: Cell::new(false),
            questioned: Signal::default(),
        }
    }

    /// `None` if it is too old to go by.
    pub fn outcome(&self) -> Option<bool> {
        self.last.get().filter(|(end, _)| end.elapsed() < PROBE_LIFE).map(|(_, has_succeeded)| has_succeeded)
    }
}

impl Engine {
    /// Runs until another node has taken the prefix, and returns the error that says so.
    pub(crate) async fn watch_prefix(&self) -> PrefixError {
        let mut has_warned = false;
        loop {
            let Probe { is_in_question, questioned, .. } = &self.probe;
            timeout(
                if self.owns_prefix.get() { OWNER_CHECK } else { RETRY },
                questioned.until(|| is_in_question.get()),
            )
            .await;
            is_in_question.set(false);
            let owns_prefix = match check_prefix(&*self.store, self.identity.claim).await {
                Ok(()) => true,
                Err(error @ PrefixError::Taken { .. }) => return error,
                Err(PrefixError::Unreachable { .. }) => continue,
                Err(error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::error!("offload is paused: {error}");
                    }
                    false
                }
            };
            has_warned &= !owns_prefix;
            if owns_prefix != self.owns_prefix.get() {
                let _ = self.on_every_shard(async move |engine| engine.owns_prefix.set(owns_prefix)).await;
            }
        }
    }

    /// Has the owner checked now, which stops the node if a restore has taken its place.
    pub(crate) fn question_prefix(&self) {
        self.handle.send(self.catalog_shard(), |engine| {
            engine.probe.is_in_question.set(true);
            engine.probe.questioned.notify();
        });
    }

    /// Whether the bucket answers now, and the prefix is still this node's.
    pub(crate) async fn reaches_bucket(&self) -> bool {
        let _turn = self.probe.turn.acquire(1).await;
        if let Some(has_succeeded) = self.probe.outcome() {
            return has_succeeded;
        }
        let answer = timeout(PROBE_PATIENCE, check_prefix(&*self.store, self.identity.claim)).await;
        if let Some(Err(PrefixError::Taken { .. })) = answer {
            self.question_prefix();
        }
        let has_succeeded = matches!(answer, Some(Ok(())));
        self.probe.last.set(Some((now(), has_succeeded)));
        has_succeeded
    }

    pub(crate) fn prefix_failure(&self) -> Option<String> {
        (!self.owns_prefix.get()).then(|| "the bucket has not confirmed that its prefix is this node's".into())
    }
}
