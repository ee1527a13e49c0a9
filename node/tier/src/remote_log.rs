//! One partition's share of the bucket. `write` changes it and `read` reads it.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use firn_records::{Epoch, Offset, PartitionId};

use crate::format::{Head, Link, State};
use crate::remote_folder::RemoteFolder;
use crate::{Tier, TierError};

/// `offload`, `expire_before`, `clear`, `tidy`, `replace` and the rebuilds must not overlap.
/// Each is one attempt, and is safe to repeat after a failure. Readers run beside them.
pub struct RemoteLog {
    pub(crate) tier: Rc<Tier>,
    /// Tells this log's entries in the shard's cache from those of others.
    pub(crate) serial: Cell<u64>,
    pub(crate) id: PartitionId,
    pub(crate) folder: String,
    pub(crate) directory: PathBuf,
    /// Set once a swap has been lost.
    pub(crate) fenced: RefCell<Option<TierError>>,
    /// How many entries at the front of the garbage a sweep has failed on. Only tidying spends time on them again.
    pub(crate) refused: Cell<usize>,
    /// Never ahead of the local disk.
    state: RefCell<Rc<State>>,
    /// The head's links, summed up.
    total: Cell<Option<Link>>,
    this: Weak<RemoteLog>,
}

impl RemoteLog {
    pub(crate) fn new(tier: Rc<Tier>, id: PartitionId, folder: String, directory: PathBuf, state: State) -> Rc<Self> {
        let (total, state) = (Cell::new(Link::sum(&state.head.links)), RefCell::new(Rc::new(state)));
        let (serial, fenced) = (Cell::new(tier.next_serial()), RefCell::default());
        Rc::new_cyclic(|this| Self {
            tier,
            serial,
            id,
            folder,
            directory,
            fenced,
            refused: Cell::new(0),
            state,
            total,
            this: this.clone(),
        })
    }

    /// What the head holds, from its log start on. The head is committed in the bucket and durable on the local disk.
    /// `None` if it holds no segment.
    pub fn offsets(&self) -> Option<Range<Offset>> {
        self.state.borrow().head.offsets()
    }

    /// The sum of the segments' sizes.
    pub fn size_bytes(&self) -> u64 {
        self.total.get().map_or(0, |total| total.summary.size_bytes)
    }

    pub fn segment_count(&self) -> u64 {
        self.total.get().map_or(0, |total| total.segment_count)
    }

    /// -1 if there is none.
    pub fn max_timestamp_ms(&self) -> i64 {
        self.total.get().map_or(-1, |total| total.summary.max_timestamp_ms)
    }

    /// Each epoch that the log has had, and the offset at which it began. The last is this node's.
    pub fn epochs(&self) -> Vec<(Epoch, Offset)> {
        let epochs = self.head().epochs_with(self.tier.claim.epoch);
        epochs.into_iter().map(|(epoch, start)| (Epoch(epoch), Offset(start))).collect()
    }

    /// Whether an attempt to drop segments is undecided, so that the bucket may hold less than the head says.
    pub fn may_have_shrunk(&self) -> bool {
        self.state.borrow().intent.as_ref().is_some_and(|intent| intent.objects.is_empty())
    }

    pub(crate) fn state(&self) -> Rc<State> {
        self.state.borrow().clone()
    }

    pub(crate) fn head(&self) -> Rc<Head> {
        self.state.borrow().head.clone()
    }

    /// For a task that outlives the call that starts it.
    pub(crate) fn shared(&self) -> Rc<Self> {
        self.this.upgrade().expect("a log that is in use is alive")
    }

    pub(crate) fn remote_folder(&self) -> RemoteFolder<'_> {
        let local = Some((&self.tier.disk, self.directory.as_path()));
        RemoteFolder { store: &*self.tier.store, id: self.id, folder: &self.folder, local }
    }

    /// Repeats `look` if other objects came to hold the log's offsets while it ran.
    pub(crate) async fn afresh<T>(&self, look: impl AsyncFn() -> T) -> T {
        loop {
            let serial = self.serial.get();
            let outcome = look().await;
            if serial == self.serial.get() {
                return outcome;
            }
        }
    }

    /// Makes `state` durable, and only then visible.
    pub(crate) async fn save(&self, state: State) -> Result<(), TierError> {
        if state.version.is_none() {
            self.tier.disk.create_directory(&self.directory).await?;
        }
        self.tier.disk.write_whole(&State::path(&self.directory), &state.encode(self.id)).await?;
        let was_cleared = self.segment_count() == 0 && !state.head.links.is_empty();
        if was_cleared || (self.state().is_replacing() && state.intent.is_none()) {
            // The caches may know these offsets by objects that are gone.
            self.tier.disk_cache.forget(self.serial.replace(self.tier.next_serial()), Offset(u64::MAX));
        }
        self.total.set(Link::sum(&state.head.links));
        self.state.replace(Rc::new(state));
        self.tier
            .disk_cache
            .forget(self.serial.get(), self.offsets().map_or(Offset(u64::MAX), |offsets| offsets.start));
        Ok(())
    }
}

impl Drop for RemoteLog {
    fn drop(&mut self) {
        self.tier.disk_cache.forget(self.serial.get(), Offset(u64::MAX));
    }
}
