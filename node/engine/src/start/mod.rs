//! Starting a node: on real threads by [`Node`], and on any shards, simulated ones included, by [`boot`].

mod boot;
mod error;
mod identity;
mod node;

use std::path::PathBuf;
use std::sync::Arc;

pub use firn_check::IDENTITY_FILE;
pub(crate) use firn_check::Identity;
use firn_metrics::Registry;
use firn_store::Store;
use firn_tier::Keys;

pub use self::boot::boot;
pub(crate) use self::boot::{Purpose, boot_for};
pub use self::error::StartError;
pub use self::node::{LOCK_FILE, Node, Placement, lock_data_dir};
use crate::budget::Budget;
use crate::settings::NodeSettings;

#[derive(Clone)]
pub struct Options {
    pub data_dir: PathBuf,
    pub store: Arc<dyn Store>,
    /// The ring that `remote.encryption.keyring` names.
    pub keys: Option<Keys>,
    /// The bucket's URL, for messages.
    pub remote: String,
    /// Says which node this is, to whoever finds the prefix taken: its host and data directory.
    pub description: String,
    pub settings: NodeSettings,
    pub budget: Budget,
    pub metrics: Registry,
    /// Called if another node takes the prefix while this one runs. It should end the process.
    pub on_prefix_lost: Arc<dyn Fn(StartError) + Send + Sync>,
}
