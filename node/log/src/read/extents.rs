//! Extents on their way from the disk to a reader. This is read-ahead, not a cache: one goes as soon as it is used up.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use firn_io::{Class, Moment, Permits, Reply, now, spawn_in};
use futures_util::FutureExt;
use futures_util::future::Shared;

use super::{Located, explain};
use crate::cache::Cache;
use crate::error::ReadError;
use crate::frame::Verified;
use crate::log::Log;
use crate::partition::Partition;
use crate::segment::SegmentKey;

/// Read-ahead that has waited this long for its reader gives way to another's.
const ABANDONED: Duration = Duration::from_secs(2);

type Key = (SegmentKey, u64, u64);
type Load = Shared<Reply<Result<Rc<Verified>, ReadError>>>;

pub(super) struct Extents {
    loads: RefCell<Cache<Key, (Load, Moment)>>,
    in_flight: Permits,
}

impl Extents {
    pub fn new(budget_bytes: usize) -> Self {
        Self { loads: RefCell::new(Cache::new(budget_bytes / 4 * 3)), in_flight: Permits::new(budget_bytes / 4) }
    }
}

fn key(partition: &Partition, (segment, extent): &Located) -> Key {
    (segment.key(partition.id()), extent.positions.start, extent.positions.end)
}

impl Log {
    pub(super) fn is_loading(&self, partition: &Partition, located: &Located) -> bool {
        self.reads.extents.loads.borrow_mut().get(&key(partition, located)).is_some()
    }

    /// Starts reading and verifying an extent now, unless that is under way or done.
    pub(super) fn load(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        located: &Located,
    ) -> impl Future<Output = Result<Rc<Verified>, ReadError>> + use<> {
        let mut loads = self.reads.extents.loads.borrow_mut();
        let load = loads.get(&key(partition, located)).map(|(load, _)| load).unwrap_or_else(|| {
            let (answer, reply) = Reply::channel();
            let (this, owner, (segment, extent)) = (self.clone(), partition.clone(), located.clone());
            spawn_in(Class::CatchUp, async move {
                let _memory = this.reads.extents.in_flight.acquire(extent.size_bytes()).await;
                if answer.is_canceled() {
                    return;
                }
                let read = async {
                    this.files.for_reading(&owner, &segment).await?.read(extent.positions.clone(), Class::CatchUp).await
                };
                let bytes = read.await.map_err(|error| explain(&owner, &segment, error));
                this.metrics.disk_read_bytes.add(extent.size_bytes() as u64);
                let _ = answer.send(bytes.map(|bytes| Rc::new(Verified::check(bytes, extent.offsets))));
            });
            let load = reply.shared();
            loads.insert(key(partition, located), (load.clone(), now()), located.1.size_bytes());
            load
        });
        load.map(|outcome| outcome.expect("a load that is waited for is answered"))
    }

    /// Read-ahead never pushes out what another reader is about to ask for.
    pub(super) fn load_if_room(self: &Rc<Self>, partition: &Rc<Partition>, located: &Located) {
        let mut loads = self.reads.extents.loads.borrow_mut();
        while !loads.has_room_for(located.1.size_bytes()) {
            if !loads.drop_oldest_if(|(_, started)| started.elapsed() > ABANDONED) {
                return;
            }
        }
        drop(loads);
        drop(self.load(partition, located));
    }

    pub(super) fn unload(&self, partition: &Partition, located: &Located) {
        self.reads.extents.loads.borrow_mut().remove(&key(partition, located));
    }
}

/// The error for the part of an extent that could not be verified, if there is one.
pub(crate) fn fault(partition: &Partition, (segment, extent): &Located, verified: &Verified) -> Result<(), ReadError> {
    let Some((place, error)) = verified.fault else { return Ok(()) };
    let reached = verified.frames.last().map_or(extent.offsets.start, |frame| frame.batch.end_offset());
    if reached == extent.offsets.end {
        // Only the padding after the last frame is damaged.
        return Ok(());
    }
    Err(ReadError::Damaged {
        path: segment.log_path(partition.directory()),
        offsets: reached..extent.offsets.end,
        reason: format!("{error}, at byte {}", extent.positions.start + place as u64),
    })
}
