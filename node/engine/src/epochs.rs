//! Which epoch wrote which offsets. Each restore begins one, and may give out offsets that the one before had used.

use std::rc::Rc;

use firn_io::Stopped;
use firn_records::{Epoch, Offset, PartitionId};

use crate::engine::Engine;

/// One partition's history.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Epochs {
    /// Oldest first, up to the node's own.
    starts: Vec<(Epoch, Offset)>,
    end: Offset,
}

impl Epochs {
    /// The epoch of the record that has, or will have, this offset.
    pub fn at(&self, offset: Offset) -> Epoch {
        self.starts.iter().rfind(|(_, start)| *start <= offset).unwrap_or(&self.starts[0]).0
    }

    /// The last epoch up to `epoch`, and how far the log still is as it was then. `None` if `epoch` has yet to begin.
    pub fn end_of(&self, epoch: Epoch) -> Option<(Epoch, Offset)> {
        let (earlier, later) = self.starts.split_at(self.starts.partition_point(|(each, _)| each.0 <= epoch.0));
        let last = earlier.last().map_or(epoch, |&(last, _)| last);
        let end = later.iter().map(|&(_, start)| start).fold(self.end, Offset::min);
        (last == epoch || !later.is_empty()).then_some((last, end))
    }
}

impl Engine {
    /// `None` for a partition that does not exist.
    pub async fn epochs(self: &Rc<Self>, partitions: Vec<PartitionId>) -> Result<Vec<Option<Epochs>>, Stopped> {
        self.look_at_each(partitions, |_, it| Epochs { starts: it.remote.epochs(), end: it.local.bounds().end }).await
    }
}
