//! Brings a partition's remote tier up to date: drops what has expired, and offloads what is due.

use std::rc::Rc;
use std::time::Duration;

use firn_io::{Class, now, random_u64, sleep, spawn_in, wall_ms};
use firn_records::Offset;
use firn_tier::TierError;

use crate::engine::Engine;
use crate::hosted::Hosted;

/// Small segments share a swap of the head, up to these limits.
const BATCH_SEGMENTS: usize = 16;
const BATCH_BYTES: u64 = 64 << 20;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Step {
    Tidy,
    Expire,
    Clear,
    /// The segments that end by this offset are due.
    Offload(Offset),
}

/// The pause after one more failure in a row.
pub(crate) fn backoff(failures: u32) -> Duration {
    let longest = (FIRST_BACKOFF * (1 << failures.min(16))).min(LONGEST_BACKOFF);
    longest.mul_f64(0.5 + (random_u64() % 1000) as f64 / 2000.0)
}

impl Engine {
    /// Expiry comes first. It gives way at every other failure, as a bucket that refuses deletes must not stop offload.
    fn next_remote_step(&self, hosted: &Hosted, failures: u32, now_ms: i64) -> Option<Step> {
        let bounds = hosted.local.bounds();
        let has_expired = hosted.remote.offsets().is_some_and(|offsets| offsets.start < bounds.start);
        let expires = has_expired && hosted.remote_start.get() < bounds.start;
        let settings = &hosted.topic.borrow().settings;
        // Only ever while all that is served is on the disk.
        let clears = bounds.start == bounds.local
            && ((settings.drops_remote() && hosted.remote.offsets().is_some()) || hosted.is_half_cleared());
        let is_barred = hosted.is_fenced.get() || hosted.is_deleted.get() || hosted.is_mending.get();
        if !self.owns_prefix.get() || self.is_closed.get() || is_barred {
            None
        } else if clears {
            Some(Step::Clear)
        } else if let Some(end) = hosted.due_end(now_ms).filter(|_| !expires || failures % 2 == 1) {
            Some(Step::Offload(end))
        } else if expires {
            Some(Step::Expire)
        } else {
            let is_resting = hosted.last_refusal.get().is_some_and(|last| last.elapsed() < LONGEST_BACKOFF);
            (hosted.remote.is_undecided() || (hosted.remote.needs_tidying() && !is_resting)).then_some(Step::Tidy)
        }
    }

    pub(super) fn offload_if_due(self: &Rc<Self>, hosted: &Rc<Hosted>, now_ms: i64) {
        let is_busy = hosted.is_offloading.get() || hosted.is_compacting.get();
        if !is_busy && self.next_remote_step(hosted, 0, now_ms).is_some() {
            hosted.is_offloading.set(true);
            spawn_in(Class::Background, self.clone().catch_up(hosted.clone()));
        }
    }

    /// Never gives up, short of being fenced: the local copies stay until it succeeds.
    async fn catch_up(self: Rc<Self>, hosted: Rc<Hosted>) {
        let mut failures = 0;
        while self.next_remote_step(&hosted, failures, wall_ms()).is_some() {
            match self.take_remote_step(&hosted, failures).await {
                Ok(()) => {
                    failures = 0;
                    hosted.is_in_doubt.set(false);
                    self.tend(&hosted, wall_ms());
                }
                Err(_) if hosted.is_deleted.get() => {}
                Err(Stumble::Tier(error @ TierError::Fenced { .. })) => {
                    hosted.is_fenced.set(true);
                    self.question_prefix();
                    self.metrics.fenced_partitions.add(1);
                    tracing::error!("{hosted} is no longer offloaded: {error}");
                }
                Err(error) => {
                    hosted.complain(format_args!("cannot update the bucket, and will keep trying: {error}"));
                    hosted.is_in_doubt.update(|was| was || matches!(error, Stumble::Tier(TierError::Damaged(_))));
                    sleep(backoff(failures)).await;
                    failures += 1;
                }
            }
        }
        hosted.is_offloading.set(false);
    }

    async fn take_remote_step(&self, hosted: &Hosted, failures: u32) -> Result<(), Stumble> {
        let _slot = self.offloads.acquire(1).await;
        match self.next_remote_step(hosted, failures, wall_ms()) {
            None => {}
            Some(Step::Tidy) => match hosted.remote.tidy().await {
                // The task ends instead of backing off, or the next offload would wait for the pause.
                Err(error @ TierError::Unavailable(_)) if !hosted.remote.is_undecided() => {
                    hosted.complain(format_args!("cannot clean up in the bucket, and will keep trying: {error}"));
                    hosted.last_refusal.set(Some(now()));
                }
                outcome => outcome?,
            },
            Some(Step::Expire) => {
                let start = hosted.local.bounds().start;
                // Or a crash could bring back a start whose records are gone.
                self.log.settle().await;
                hosted.remote.expire_before(start).await?;
                hosted.remote_start.set(start);
            }
            Some(Step::Clear) => {
                hosted.is_clearing.set(true);
                let start = hosted.local.bounds().start;
                self.log.settle().await;
                let cleared = hosted.remote.clear(start).await;
                hosted.is_clearing.set(false);
                cleared?;
            }
            Some(Step::Offload(end)) => {
                // After two failures one goes alone, so that a damaged segment holds back none of those before it.
                let max_segments = if failures < 2 { BATCH_SEGMENTS } else { 1 };
                let from = hosted.remote_end();
                let count = hosted.local.with_segments(from, |segments| {
                    let due = segments.take_while(|segment| segment.end_offset <= end);
                    let totals = due.take(max_segments).scan(0, |total, segment| {
                        *total += segment.size_bytes;
                        Some(*total)
                    });
                    totals.take_while(|&total| total <= BATCH_BYTES).count()
                });
                let upload = async || -> Result<_, Stumble> {
                    // A restore finds a partition through the catalog alone.
                    if hosted.remote.offsets().is_none() {
                        self.upload_catalog().await.inspect_err(|_| self.tier.count_offload_error())?;
                    }
                    let segments = self.log.open_sealed(&hosted.local, from, count.max(1)).await?;
                    Ok(hosted.remote.offload(&segments).await?)
                };
                let outcome = upload().await;
                hosted.offload.failure.replace(outcome.as_ref().err().map(Stumble::to_string));
                outcome?;
            }
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
enum Stumble {
    #[error(transparent)]
    Tier(#[from] TierError),
    #[error(transparent)]
    Local(#[from] firn_log::ReadError),
}
