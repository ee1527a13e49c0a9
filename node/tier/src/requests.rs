//! Runs many requests to the bucket, and decides what a failure of one does to the others.

use std::cell::Cell;

use firn_io::random_u64;
use futures_util::{StreamExt, stream};

use crate::TierError;

/// So many failures in a row are taken for the bucket's, and not the objects'. A segment has three objects.
const FAILURES_IN_A_ROW: usize = 4;
/// Deleting what is gone succeeds, so without this every retry would make a request for each key of each stuck segment.
const FAILURES_IN_ALL: usize = 16;

/// Runs `limit` jobs at a time. After a failure it starts no more, but lets those under way end: a write that is
/// abandoned could land after the delete that is meant to undo it.
pub(crate) async fn each_to_its_end<T>(
    jobs: impl Iterator<Item = impl Future<Output = Result<T, TierError>>>,
    limit: usize,
) -> Result<Vec<T>, TierError> {
    let has_failed = &Cell::new(false);
    let jobs = jobs.enumerate().take_while(|_| !has_failed.get());
    let jobs = jobs.map(|(place, job)| async move { (place, job.await.inspect_err(|_| has_failed.set(true))) });
    let mut outcomes: Vec<_> = stream::iter(jobs).buffer_unordered(limit).collect().await;
    outcomes.sort_by_key(|(place, _)| *place);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Returns the items that are not done, and the first error. It begins at a random place, so that items which always
/// fail cannot hide others from every call.
pub(crate) async fn try_each<T>(
    items: &[T],
    step: impl AsyncFn(&T) -> Result<(), TierError>,
) -> (Vec<&T>, Result<(), TierError>) {
    let (last, first) = items.split_at(if items.len() > 1 { random_u64() as usize % items.len() } else { 0 });
    let (mut left, mut outcome, mut failures_in_a_row) = (Vec::new(), Ok(()), 0);
    for item in first.iter().chain(last) {
        if failures_in_a_row < FAILURES_IN_A_ROW && left.len() < FAILURES_IN_ALL {
            let stepped = step(item).await;
            failures_in_a_row = if stepped.is_ok() { 0 } else { failures_in_a_row + 1 };
            outcome = outcome.and(stepped);
        }
        if failures_in_a_row > 0 {
            left.push(item);
        }
    }
    (left, outcome)
}
