//! Finds a topic's partitions and their brokers, and connects a client to them.

use std::time::Duration;

use firn_pulsar_wire::{Command, Lookup, LookupOutcome, PartitionedMetadata};

use super::connection::Connection;
use super::{SCHEME, TLS_SCHEME};
use crate::client::Access;
use crate::{Error, Target};

const REDIRECTS_MAX: usize = 20;

/// Where each partition of a topic is served.
pub struct Topic {
    pub name: String,
    pub is_partitioned: bool,
    pub partitions: Vec<Partition>,
    brokers: Vec<Broker>,
    access: Access,
    pub timeout: Duration,
}

pub struct Partition {
    /// In full, as commands name it.
    pub name: String,
    /// Which of the connections that [`Topic::connect`] opens leads to it.
    pub link: usize,
}

#[derive(Clone, PartialEq)]
struct Broker {
    address: String,
    /// The broker itself, if `address` is a proxy's.
    proxied: Option<String>,
}

impl Topic {
    /// If `may_create`, a missing topic is left to the broker to create, in the form that its settings give.
    pub fn find(target: &Target, name: &str, may_create: bool) -> Result<Self, Error> {
        let (timeout, access) = (target.checked_timeout()?, target.access()?);
        let bootstrap = Broker { address: host_and_port(&target.bootstrap).to_owned(), proxied: None };
        let mut control = bootstrap.connect(&access, timeout).map_err(|error| match error {
            Error::Failed(why) => Error::CannotRun(format!(
                "{why}; --bootstrap takes the pulsar:// or pulsar+ssl:// URL of a running broker"
            )),
            refusal => refusal,
        })?;
        let full_name = match name {
            _ if name.contains("://") => name.to_owned(),
            _ if name.contains('/') => format!("persistent://{name}"),
            _ => format!("persistent://public/default/{name}"),
        };
        let request = |request_id| PartitionedMetadata {
            topic: full_name.clone(),
            request_id,
            metadata_auto_creation_enabled: may_create,
        };
        let count = match control.call(format_args!("find the topic {name:?}"), request)? {
            Command::PartitionedMetadataResponse(response) => response.partitions,
            other => return Err(control.unexpected(&other)),
        };
        let (mut partitions, mut brokers) = (Vec::new(), Vec::new());
        for index in 0..count.max(1) {
            let name = if count > 0 { format!("{full_name}-partition-{index}") } else { full_name.clone() };
            let broker = look_up(&mut control, &bootstrap, &name, &access, timeout)?;
            let link = brokers.iter().position(|known| *known == broker).unwrap_or(brokers.len());
            brokers.extend((link == brokers.len()).then_some(broker));
            partitions.push(Partition { name, link });
        }
        Ok(Self { name: name.to_owned(), is_partitioned: count > 0, partitions, brokers, access, timeout })
    }

    /// The connections of one client.
    pub fn connect(&self) -> Result<Vec<Connection>, Error> {
        self.brokers.iter().map(|broker| broker.connect(&self.access, self.timeout)).collect()
    }
}

impl Broker {
    fn connect(&self, access: &Access, timeout: Duration) -> Result<Connection, Error> {
        Connection::open(&self.address, self.proxied.as_deref(), access, timeout)
    }
}

fn look_up(
    control: &mut Connection,
    bootstrap: &Broker,
    topic: &str,
    access: &Access,
    timeout: Duration,
) -> Result<Broker, Error> {
    let (mut redirected, mut authoritative) = (None, false);
    for _ in 0..REDIRECTS_MAX {
        let asked = redirected.as_mut().unwrap_or(&mut *control);
        let request = |request_id| Lookup { topic: topic.into(), request_id, authoritative, ..Default::default() };
        let response = match asked.call(format_args!("look up {topic:?}"), request)? {
            Command::LookupResponse(response) => response,
            other => return Err(asked.unexpected(&other)),
        };
        let url = if access.tls.is_some() { response.broker_service_url_tls() } else { response.broker_service_url() };
        if url.is_empty() && access.tls.is_some() {
            return Err(Error::Failed(format!("cannot look up {topic:?}: its broker advertises no address for TLS")));
        }
        let address = host_and_port(url).to_owned();
        let broker = match response.proxy_through_service_url {
            true => Broker { address: bootstrap.address.clone(), proxied: Some(address) },
            false => Broker { address, proxied: None },
        };
        if response.response() == LookupOutcome::Connect {
            return Ok(broker);
        }
        (redirected, authoritative) = (Some(broker.connect(access, timeout)?), response.authoritative);
    }
    Err(Error::Failed(format!("cannot look up {topic:?}: the brokers redirected it {REDIRECTS_MAX} times")))
}

fn host_and_port(url: &str) -> &str {
    url.strip_prefix(SCHEME).or_else(|| url.strip_prefix(TLS_SCHEME)).unwrap_or(url).trim_end_matches('/')
}
