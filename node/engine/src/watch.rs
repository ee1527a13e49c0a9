//! Waiting for new records.

use std::rc::Rc;

use firn_io::{Signal, spawn};
use firn_log::{Bell, Bounds};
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

    /// Has each bell rung once, on any thread, when its partition no longer starts and ends as given, or is gone.
    /// Dropping a bell takes it down.
    pub fn hang_bells(self: &Rc<Self>, bells: Vec<(PartitionId, Bounds, Bell)>) {
        let hang = |engine: &Rc<Engine>, bells: Vec<(PartitionId, Bounds, Bell)>, _: Sender<()>| {
            for (partition, seen, bell) in bells {
                let is_as_seen = |now: Bounds| (now.start, now.end) == (seen.start, seen.end);
                match engine.hosted(partition).filter(|hosted| is_as_seen(hosted.local.bounds())) {
                    Some(hosted) => hosted.local.hang(&bell),
                    None => bell(),
                }
            }
        };
        drop(self.deal(bells, |(partition, ..)| *partition, hang));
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
