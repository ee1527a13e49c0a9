//! From a location to a running store.

use std::fmt;
use std::sync::Arc;

use firn_metrics::Registry;

use crate::directory::Directory;
use crate::driver::Driver;
use crate::error::{Failure, Operation, Result};
use crate::{Location, Store, StoreSettings};

pub type ThreadHook = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    pub settings: StoreSettings,
    /// The threads that drive requests. File I/O and name look-ups run on further ones, started on demand.
    pub threads: usize,
    /// Runs first on every thread that the store starts.
    pub on_thread_start: Option<ThreadHook>,
    /// If set, the environment, the SDK's files and the metadata service are never asked for any of this.
    pub s3: Option<S3Access>,
    /// If set, these names and values stand in for the `AZURE_*` variables of the environment.
    pub azure: Option<Vec<(String, String)>>,
    /// Tells the keys of bulk data, which alone is held to the rate limits and given the storage class.
    pub is_bulk: fn(&str) -> bool,
    pub metrics: Registry,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            settings: StoreSettings::default(),
            threads: 1,
            on_thread_start: None,
            s3: None,
            azure: None,
            is_bulk: |_| false,
            metrics: Registry::default(),
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct S3Access {
    /// Such as `http://127.0.0.1:9000`.
    pub endpoint: String,
    pub region: String,
    pub access_key: String,
    pub secret_key: String,
}

impl fmt::Debug for S3Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("S3Access");
        fields.field("endpoint", &self.endpoint).field("region", &self.region).finish_non_exhaustive()
    }
}

/// Starts the store's threads, which end when it is dropped. It touches neither the network nor the directory, so a
/// node can start while its bucket is away; nor does it create a bucket or directory.
pub fn open(location: &Location, options: Options) -> Result<Arc<dyn Store>> {
    let is_s3 = matches!(location, Location::S3 { .. });
    let failed = |failure: Failure| failure.during(Operation::Open, &location.to_string());
    options.settings.check(is_s3).map_err(failed)?;
    match location {
        Location::Directory(root) => Driver::start(Directory::new(root.clone()), options),
        #[cfg(feature = "clouds")]
        Location::S3 { bucket, prefix } => Driver::start(crate::s3::Bucket::new(bucket, prefix, &options), options),
        #[cfg(feature = "clouds")]
        Location::Gcs { bucket, prefix } => {
            crate::gcs::Bucket::new(bucket, prefix, &options).and_then(|bucket| Driver::start(bucket, options))
        }
        #[cfg(feature = "clouds")]
        Location::Azure { container, prefix } => crate::azure::Container::new(container, prefix, &options)
            .and_then(|container| Driver::start(container, options)),
        #[cfg(not(feature = "clouds"))]
        _ => Err(Failure::invalid("this build lacks the clouds: turn on the feature `clouds`")),
    }
    .map_err(failed)
}
