//! The memory of the batches of one Produce request that are turned into their topics' codecs.

use firn_io::{Lease, Permits, Reply, Stopped, spawn};
use firn_kafka_wire::ErrorCode;

use super::errors::Refusal;

/// A request takes its whole allowance before its first such batch, so that it never waits while it holds a part.
#[derive(Default)]
pub(super) struct Recoded {
    allowance: Option<Lease>,
    size_bytes: usize,
}

impl Recoded {
    /// The batch that comes next may exceed what is left, so that every request makes progress.
    pub async fn make_room(&mut self, memory: &Permits) -> Result<(), Refusal> {
        let allowance = match self.allowance.take() {
            Some(allowance) => allowance,
            None => Box::pin(memory.acquire(memory.capacity() / 2)).await,
        };
        if self.size_bytes >= self.allowance.insert(allowance).amount() {
            let reason = "the request's other batches fill the memory for recompression: send this one again";
            return Err(Refusal::new(ErrorCode::REQUEST_TIMED_OUT, reason));
        }
        Ok(())
    }

    pub fn add(&mut self, size_bytes: usize) {
        self.size_bytes += size_bytes;
    }

    /// Holds the memory until `durable` completes, and no longer, even if the client does not take its replies.
    pub async fn hold_until<T: 'static>(
        self,
        durable: impl Future<Output = Result<T, Stopped>> + 'static,
    ) -> Result<T, Stopped> {
        let Some(mut lease) = self.allowance else { return durable.await };
        lease.resize(self.size_bytes);
        let (answer, reply) = Reply::channel();
        spawn(async move {
            drop(answer.send(durable.await));
            drop(lease);
        });
        reply.await?
    }
}
