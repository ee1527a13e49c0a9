//! What the routes of a serving node draw on.

use std::net::SocketAddr;

use firn_catalog::UserRecords;
use firn_check::FindReaders;
use firn_engine::Handle;
use firn_subscriptions::Subscriptions;

use crate::status::FindPositions;

#[derive(Clone)]
pub struct Services {
    pub handle: Handle,
    pub subscriptions: Subscriptions,
    /// As the node starts to serve.
    pub first_users: UserRecords,
    pub pulsar: PulsarAddress,
    pub is_pulsar_encrypted: bool,
    pub bucket: Bucket,
    pub find_readers: FindReaders,
    pub find_positions: FindPositions,
}

/// Where Pulsar's protocol is served.
#[derive(Clone, Debug)]
pub enum PulsarAddress {
    Advertised {
        host: String,
        port: u16,
    },
    /// With an unspecified IP address, a client is given the one on which it reached the admin port.
    Bound(SocketAddr),
}

/// Where the node offloads to, as far as an offload policy can name it.
#[derive(Clone, Debug)]
pub enum Bucket {
    /// A `file://` URL.
    Directory(String),
    /// The endpoint and the region are `None` if the SDK is left to find them.
    S3 { name: String, endpoint: Option<String>, region: Option<String> },
    /// A bucket of Google Cloud Storage.
    Gcs { name: String },
    /// A container of Azure Blob Storage.
    Azure { name: String },
}
