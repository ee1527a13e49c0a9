//! What is checked: a running node, a stopped one, or a bucket alone.

use std::sync::Arc;

use firn_catalog::{Catalog, Topic};
use firn_log::{Damage, LocalView};
use firn_records::PartitionId;
use firn_tier::RemoteView;

use crate::{CheckError, Finding};

/// What the metadata says of one partition, at one moment.
#[derive(Clone, Debug)]
pub struct View {
    pub topic: Arc<Topic>,
    pub id: PartitionId,
    /// `None` for a bucket without its node.
    pub local: Option<LocalView>,
    /// `None` if it cannot be told, which the subject has reported. Nothing of the partition is then an orphan.
    pub remote: Option<RemoteView>,
}

/// Each answer is as of the call, so that a suspicion can be held against a later one.
pub trait Subject {
    fn catalog(&self) -> impl Future<Output = Result<Arc<Catalog>, CheckError>>;

    /// `None` once the partition is gone.
    fn view(&self, id: PartitionId) -> impl Future<Output = Result<Option<View>, CheckError>>;

    /// What keeps a stopped node from starting. If there is any, its other answers may lack topics and segments.
    fn damage(&self) -> &[Damage] {
        &[]
    }

    /// Told of each finding at once, as a check may go on for days.
    fn hear_of(&self, _finding: &Finding) {}
}
