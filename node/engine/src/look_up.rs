//! Finding an offset: one of a partition's landmarks, or the first record at a time, in either tier.

use std::rc::Rc;

use firn_io::{Class, Stopped, off_shard, spawn_in};
use firn_records::{Batch, Checks, Codec, Offset, PartitionId};
use futures_channel::oneshot::Sender;
use futures_util::{StreamExt, stream};

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::read::{Failure, ReadError};

/// Searches by time that a shard runs at once. Each holds an extent or a chunk.
pub(crate) const SEARCHES: usize = 8;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Query {
    /// One past the last record.
    End,
    /// The start of the log, in whichever tier.
    Start,
    /// The first offset on this machine.
    Local,
    /// The last offset in the bucket, if there is one.
    LastOffloaded,
    /// The first offset that is not in the bucket, if the partition is tiered and not empty.
    FirstToOffload,
    /// The first record with the highest timestamp.
    MaxTimestamp,
    /// The first record with at least this timestamp.
    Time(i64),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Found {
    pub offset: Offset,
    /// The record's, if it was found by time.
    pub timestamp_ms: Option<i64>,
}

type Outcome = Result<Option<Found>, ReadError>;

impl Engine {
    /// An outcome for each query: `None` if there is no such offset.
    pub async fn look_up(self: &Rc<Self>, queries: Vec<(PartitionId, Query)>) -> Result<Vec<Outcome>, Stopped> {
        self.scatter(queries, |(partition, _)| *partition, Engine::look_up_here).await
    }

    fn look_up_here(self: &Rc<Self>, queries: Vec<(PartitionId, Query)>, mut answer: Sender<Vec<Outcome>>) {
        let reads_records = queries.iter().any(|(_, query)| matches!(query, Query::MaxTimestamp | Query::Time(_)));
        let this = self.clone();
        spawn_in(if reads_records { Class::CatchUp } else { Class::Foreground }, async move {
            let each = stream::iter(queries).map(|(partition, query)| this.answer(partition, query));
            let outcomes = async { Some(each.buffered(SEARCHES).collect().await) };
            let abandoned = async {
                answer.cancellation().await;
                None
            };
            if let Some(outcomes) = futures_lite::future::or(outcomes, abandoned).await {
                drop(answer.send(outcomes));
            }
        });
    }

    async fn answer(&self, partition: PartitionId, query: Query) -> Outcome {
        let hosted = self.hosted(partition).ok_or(ReadError::UnknownPartition)?;
        let bounds = hosted.local.bounds();
        let offset = match query {
            Query::End => Some(bounds.end),
            Query::Start => Some(bounds.start),
            Query::Local => Some(bounds.local),
            Query::LastOffloaded => hosted.remote.offsets().map(|offsets| Offset(offsets.end.0 - 1)),
            Query::FirstToOffload => {
                let is_due = hosted.topic.borrow().settings.is_tiered && bounds.start < bounds.end;
                is_due.then(|| hosted.remote_end().max(bounds.start))
            }
            Query::Time(timestamp_ms) => return self.search(&hosted, timestamp_ms).await,
            Query::MaxTimestamp => {
                let local =
                    hosted.local.with_segments(bounds.start, |segments| segments.map(|it| it.max_timestamp_ms).max());
                let highest = local.unwrap_or(-1).max(hosted.remote.max_timestamp_ms());
                // The record that has it may not be durable yet.
                self.log.settle().await;
                return self.search_highest(&hosted, highest).await;
            }
        };
        Ok(offset.map(|offset| Found { offset, timestamp_ms: None }))
    }

    /// The record with `highest_ms` may have gone while its segment stays. Then the highest is found by halving.
    async fn search_highest(&self, hosted: &Hosted, highest_ms: i64) -> Outcome {
        let (mut unknown_ms, mut guess_ms, mut best) = (0..=highest_ms, highest_ms, None);
        while !unknown_ms.is_empty() {
            let (low_ms, high_ms) = unknown_ms.into_inner();
            unknown_ms = match self.search(hosted, guess_ms).await? {
                Some(found @ Found { timestamp_ms: Some(at_ms), .. }) if at_ms < high_ms => {
                    best = Some(found);
                    at_ms + 1..=high_ms
                }
                Some(found) => return Ok(Some(found)),
                None => low_ms..=guess_ms - 1,
            };
            guess_ms = unknown_ms.start().midpoint(*unknown_ms.end());
        }
        Ok(best)
    }

    async fn search(&self, hosted: &Hosted, timestamp_ms: i64) -> Outcome {
        let _search = self.time_searches.acquire(1).await;
        let mut from = Offset(0);
        loop {
            let bounds = hosted.local.bounds();
            from = from.max(bounds.start);
            let is_remote = from < bounds.local;
            let candidate = match is_remote {
                true => hosted.remote.next_at_time(timestamp_ms, from).await.map_err(Failure::from),
                false => self.log.next_at_time(&hosted.local, timestamp_ms, from).await.map_err(Failure::from),
            };
            match candidate {
                Err(failure) => self.explain(hosted, bounds, failure)?,
                Ok(None) if is_remote => from = bounds.local,
                Ok(None) => return Ok(None),
                Ok(Some(batch)) => {
                    let end_offset = batch.end_offset();
                    match self.first_in(batch, timestamp_ms, from).await? {
                        Some((offset, at)) => return Ok(Some(Found { offset, timestamp_ms: Some(at) })),
                        None => from = end_offset,
                    }
                }
            }
        }
    }

    async fn first_in(
        &self,
        batch: Batch,
        timestamp_ms: i64,
        from: Offset,
    ) -> Result<Option<(Offset, i64)>, ReadError> {
        let (base_offset, is_compressed) = (batch.base_offset(), batch.codec() != Codec::None);
        let find = move || batch.first_at_or_after(timestamp_ms, from, Checks::default().max_decompressed_bytes);
        let found = if is_compressed { off_shard(find).await } else { find() };
        found.map_err(|error| {
            ReadError::Damaged(format!("the batch at offset {base_offset} cannot be decoded: {error}"))
        })
    }
}
