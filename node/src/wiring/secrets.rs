//! The files that hold keys and passwords: reading them, and following those that may change under a running node.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use firn_metrics::Registry;
use firn_store::ThreadHook;
use firn_tier::{KeyRingFile, TierSettings};
use firn_tls::AcceptorFiles;

use super::first_user::FirstUser;
use crate::config::Config;
use crate::failure::Failure;
use crate::process;

const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// Each is `None` if the settings name no file for it.
pub struct Secrets {
    pub key_ring: Option<KeyRingFile>,
    pub tls: Option<AcceptorFiles>,
    pub first_user: Option<FirstUser>,
}

impl Secrets {
    pub fn read(config: &Config, metrics: &Registry) -> Result<Self, Failure> {
        let tls = AcceptorFiles::open(&config.tls, metrics);
        Ok(Self {
            key_ring: open_key_ring(&config.node.tier)?,
            tls: tls.map_err(|error| Failure::cannot_run(format!("TLS: {error}")))?,
            first_user: FirstUser::read(&config.auth)?,
        })
    }

    /// Until the result is dropped. Each has a thread, so that a file system that hangs holds up nothing else.
    pub fn follow(self, on_thread_start: &ThreadHook) -> Result<Vec<Sender<()>>, Failure> {
        let key_ring = self.key_ring.map(|mut file| {
            tracing::info!("encrypting what goes to the bucket: the current key is {}", file.keys().ring().current());
            repeat("firn-keys", on_thread_start.clone(), move || file.refresh())
        });
        let tls = self.tls.map(|mut files| repeat("firn-tls", on_thread_start.clone(), move || files.refresh()));
        key_ring.into_iter().chain(tls).collect()
    }
}

pub fn open_key_ring(settings: &TierSettings) -> Result<Option<KeyRingFile>, Failure> {
    let path = Some(&settings.key_ring_path).filter(|path| !path.is_empty());
    let file = path.map(|path| KeyRingFile::open(path.as_ref())).transpose();
    file.map_err(|error| Failure::cannot_run(format!("remote.encryption.keyring: {error}")))
}

fn repeat(name: &str, on_start: ThreadHook, mut refresh: impl FnMut() + Send + 'static) -> Result<Sender<()>, Failure> {
    let (guard, dropped) = mpsc::channel();
    process::spawn(name, move || {
        on_start();
        while dropped.recv_timeout(REFRESH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            refresh();
        }
    })?;
    Ok(guard)
}
