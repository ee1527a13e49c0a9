//! One partition's local log.

mod ledgers;
mod producers;
mod state;
mod tail;
mod watchers;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use firn_io::Signal;
use firn_records::{Offset, PartitionId};

pub use self::ledgers::Ledger;
pub(crate) use self::producers::{PRODUCER_BYTES, Producers};
pub(crate) use self::state::State;
pub(crate) use self::tail::OVERHEAD_BYTES;
pub use self::watchers::Bell;
use self::watchers::Watchers;
use crate::compaction::Cleanliness;
use crate::frame::Gathered;
use crate::segment::Summary;

/// The offsets that divide a partition. Each is at most the next.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Bounds {
    /// The first that is served, from either tier.
    pub start: Offset,
    /// The first that is served from this machine.
    pub local: Offset,
    /// One past the last durable record.
    pub end: Offset,
}

/// A partition, on the shard that owns it. Changes go through [`crate::Log`], which journals them.
pub struct Partition {
    id: PartitionId,
    directory: PathBuf,
    pub(crate) state: RefCell<State>,
    watchers: RefCell<Watchers>,
    /// It is no longer part of the log, and nothing more is journaled or written for it.
    pub(crate) is_dropped: Cell<bool>,
    /// A task is writing its segments.
    pub(crate) is_writing: Cell<bool>,
    /// Tells that task to stop waiting for its turn.
    pub(crate) backlog_grew: Signal,
    /// Memory is short: write what there is, however little.
    pub(crate) wants_flush: Cell<bool>,
    /// A checkpoint waits for the files to be synced up to here.
    pub(crate) wants_synced: Cell<Offset>,
}

impl Partition {
    pub(crate) fn new(id: PartitionId, root: &Path, state: State) -> Rc<Self> {
        Rc::new(Self {
            id,
            directory: root.join(crate::TOPICS_FOLDER).join(&state.folder),
            state: RefCell::new(state),
            watchers: RefCell::default(),
            is_dropped: Cell::default(),
            is_writing: Cell::default(),
            backlog_grew: Signal::default(),
            wants_flush: Cell::default(),
            wants_synced: Cell::default(),
        })
    }

    pub fn id(&self) -> PartitionId {
        self.id
    }

    /// Where its segments are. It is created with the first one.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn bounds(&self) -> Bounds {
        let state = self.state.borrow();
        let (start, end) = (state.start_offset, state.durable_offset);
        Bounds { start, local: state.local_offset().max(start).min(end), end }
    }

    /// The size of all local segments.
    pub fn local_bytes(&self) -> u64 {
        self.state.borrow().local_bytes()
    }

    pub fn cleanliness(&self) -> Cleanliness {
        self.state.borrow().cleanliness()
    }

    /// The segment that takes appends, if it has any.
    pub fn active_segment(&self) -> Option<Summary> {
        self.state.borrow().active().copied()
    }

    /// Segments are sealed up to here.
    pub fn sealed_offset(&self) -> Offset {
        let state = self.state.borrow();
        state.open.front().map_or(state.next_offset, |first| first.placed.summary.base_offset)
    }

    /// Segments take no more appends up to here, and are sealed or about to be.
    pub fn closed_offset(&self) -> Offset {
        let state = self.state.borrow();
        state.active().map_or(state.next_offset, |active| active.base_offset)
    }

    /// Shows `look` the local segments that end after `offset`, sealed or not, oldest first.
    pub fn with_segments<R>(&self, offset: Offset, look: impl FnOnce(&mut dyn Iterator<Item = &Summary>) -> R) -> R {
        let state = self.state.borrow();
        let sealed = state.sealed.range(state.sealed.partition_point(|summary| summary.end_offset <= offset)..);
        let open = state.open.iter().map(|segment| &segment.placed.summary);
        look(&mut sealed.chain(open.filter(|summary| summary.end_offset > offset)))
    }

    /// The local ledger that holds `offset`. At the end of the log, the one that would take the next record.
    pub fn ledger_at(&self, offset: Offset) -> Ledger {
        self.state.borrow().ledger_at(offset)
    }

    /// The first local ledger whose number is at least `number`, or else the one at the end.
    pub fn ledger_from(&self, number: u64) -> Ledger {
        self.state.borrow().ledger_from(number)
    }

    /// The highest [`firn_records::Sequence`] that this producer has appended, durable or not.
    pub fn last_sequence(&self, producer: &[u8; 16]) -> Option<u64> {
        self.state.borrow().producers.last_number(producer)
    }

    /// Durable batches from the one that holds `offset`. `None` if memory does not reach back that far.
    pub fn read_tail(&self, offset: Offset, max_bytes: usize) -> Option<Gathered> {
        let state = self.state.borrow();
        if offset < state.tail.first().map_or(state.durable_offset, |first| first.follows).max(state.replaced_offset) {
            return None;
        }
        let mut gathered = Gathered::new(max_bytes);
        let frames = state.tail.from(offset).map(|placed| &placed.frame);
        gathered.extend(frames.take_while(|frame| frame.batch.end_offset() <= state.durable_offset));
        Some(gathered)
    }

    /// Notifies `signal` once, when the bounds change, unless it has been dropped by then.
    pub fn watch(&self, signal: &Rc<Signal>) {
        self.watchers.borrow_mut().add_signal(signal);
    }

    /// As [`Self::watch`], for someone on any shard.
    pub fn hang(&self, bell: &Bell) {
        self.watchers.borrow_mut().add_bell(bell);
    }

    /// Forgets the producers whose last append was before `before_ms`.
    pub fn expire_producers(&self, before_ms: i64) {
        self.state.borrow_mut().producers.expire(before_ms);
    }

    pub(crate) fn publish(&self, durable_offset: Offset) {
        self.state.borrow_mut().durable_offset = durable_offset;
        self.wake_watchers();
    }

    pub(crate) fn wake_watchers(&self) {
        self.watchers.borrow_mut().wake();
    }
}
