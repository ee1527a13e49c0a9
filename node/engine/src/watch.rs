//! Waiting for new records.

use std::rc::Rc;

use firn_io::{Signal, spawn};
use firn_records::{Offset, PartitionId};
use futures_channel::oneshot::Sender;
use futures_util::future::select_all;

use crate::engine::Engine;

impl Engine {
    /// Completes once any of the partitions no longer ends at its offset. Dropping the future cancels it on every shard.
    pub(crate) async fn grown(self: &Rc<Self>, ends: Vec<(PartitionId, Offset)>) {
        let parts = self.deal(ends, |(partition, _)| *partition, Engine::watch_here);
        // A shard that has stopped ends the wait too, and the next read reports it.
        let _ = select_all(parts.into_iter().map(|(_, reply)| reply)).await;
    }

    fn watch_here(self: &Rc<Self>, ends: Vec<(PartitionId, Offset)>, mut answer: Sender<()>) {
        let this = self.clone();
        spawn(async move {
            let signal = Rc::new(Signal::default());
            let is_unchanged = |(partition, end): (PartitionId, Offset)| {
                let hosted = this.hosted(partition).filter(|hosted| hosted.local.bounds().end == end);
                hosted.inspect(|hosted| hosted.local.watch(&signal)).is_some()
            };
            if ends.into_iter().all(is_unchanged) {
                futures_lite::future::or(signal.notified(), answer.cancellation()).await;
            }
            let _ = answer.send(());
        });
    }
}
