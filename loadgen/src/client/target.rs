//! Which brokers to measure, and how to get in.

use std::sync::Arc;
use std::time::Duration;

use firn_credentials::Credentials;
use firn_settings::Millis;
use rustls::ClientConfig;

use super::SaslMechanism;
use crate::Error;
use crate::error::require;
use crate::pulsar::{SCHEME, TLS_SCHEME};

const DEFAULT_TIMEOUT: Millis = Millis(30_000);

/// The brokers to measure.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct Target {
    /// Any broker of the cluster; pulsar://HOST:PORT or pulsar+ssl://HOST:PORT selects Pulsar's protocol
    #[arg(long, global = true, default_value = "127.0.0.1:9092", value_name = "HOST:PORT")]
    pub bootstrap: String,
    /// How long to wait for one reply or record, and how long to keep trying after a failure
    #[arg(long, global = true, default_value_t = DEFAULT_TIMEOUT, value_name = "TIME")]
    pub timeout: Millis,
    /// Use TLS; --ca-file, --certificate-file and pulsar+ssl:// each imply it
    #[arg(long, global = true)]
    pub tls: bool,
    /// How --user signs in, in Kafka's protocol
    #[arg(long, global = true, value_enum, ignore_case = true, default_value = "SCRAM-SHA-256", value_name = "NAME")]
    pub sasl_mechanism: SaslMechanism,
    /// Who signs in, and whose certificates are trusted.
    #[arg(skip)]
    pub credentials: Credentials,
}

/// What each connection needs to get in.
pub struct Access {
    pub tls: Option<Arc<ClientConfig>>,
    pub sasl_mechanism: SaslMechanism,
    pub credentials: Credentials,
}

impl Target {
    /// In plain text, and without signing in.
    pub fn new(bootstrap: impl Into<String>) -> Self {
        Self {
            bootstrap: bootstrap.into(),
            timeout: DEFAULT_TIMEOUT,
            tls: false,
            sasl_mechanism: SaslMechanism::ScramSha256,
            credentials: Credentials::default(),
        }
    }

    pub(crate) fn is_pulsar(&self) -> bool {
        self.bootstrap.starts_with(SCHEME) || self.bootstrap.starts_with(TLS_SCHEME)
    }

    pub(crate) fn checked_timeout(&self) -> Result<Duration, Error> {
        require((1..=86_400_000).contains(&self.timeout.0), "--timeout must be from 1ms to 1d")?;
        Ok(self.timeout.duration())
    }

    /// Reads the certificates.
    pub(crate) fn access(&self) -> Result<Access, Error> {
        let credentials = self.credentials.clone();
        let has_files = credentials.ca_file.is_some() || credentials.identity.is_some();
        let is_encrypted = self.tls || has_files || self.bootstrap.starts_with(TLS_SCHEME);
        let tls = is_encrypted.then(|| credentials.tls()).transpose().map_err(Error::CannotRun)?;
        Ok(Access { tls, sasl_mechanism: self.sasl_mechanism, credentials })
    }
}
