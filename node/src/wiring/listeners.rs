//! Binding the three ports, and keeping one that anybody could use on loopback.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};

use firn_io::Listener;
use firn_tls::Port;

use crate::config::Config;
use crate::failure::Failure;

pub const PORTS: [Port; 3] = [Port::Kafka, Port::Pulsar, Port::Admin];

/// Its flag and its address.
fn stated(config: &Config, port: Port) -> (&'static str, &str) {
    match port {
        Port::Kafka => ("--kafka-listen", &config.place.kafka_listen),
        Port::Pulsar => ("--pulsar-listen", &config.place.pulsar_listen),
        Port::Admin => ("--admin-listen", &config.place.admin_listen),
    }
}

/// The addresses that the port may be bound to. Binds nothing.
pub fn resolve(config: &Config, port: Port) -> Result<Vec<SocketAddr>, Failure> {
    let addresses = stated(config, port).1.to_socket_addrs().map_err(|error| refusal(config, port, &error))?;
    addresses.map(|address| check_exposure(config, port, address).map(|()| address)).collect()
}

/// Binds the first of those addresses that it can.
pub fn listen(config: &Config, port: Port) -> Result<(Listener, SocketAddr), Failure> {
    let mut listener = Err(io::Error::from(ErrorKind::AddrNotAvailable));
    for address in resolve(config, port)? {
        listener = listener.or_else(|_| Listener::bind(&address.to_string()));
    }
    let refuse = |error| refusal(config, port, &error);
    let listener = listener.map_err(refuse)?;
    let bound = listener.address().map_err(refuse)?;
    if config.auth.is_enabled && !config.tls.covers(port) && !is_loopback(bound) {
        tracing::warn!("{bound} has sign-in without TLS, so passwords and tokens cross the network as they are");
    }
    Ok((listener, bound))
}

fn check_exposure(config: &Config, port: Port, address: SocketAddr) -> Result<(), Failure> {
    let is_guarded = config.auth.is_enabled || config.tls.requires_certificate(port);
    if is_guarded || config.auth.allows_anonymous || is_loopback(address) {
        return Ok(());
    }
    let (flag, stated) = stated(config, port);
    Err(Failure::cannot_run(format!(
        "{flag} {stated} is beyond loopback, where anybody could read and delete every topic: set auth.enable=true, or \
         give --allow-anonymous"
    )))
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn refusal(config: &Config, port: Port, error: &io::Error) -> Failure {
    let (flag, address) = stated(config, port);
    Failure::cannot_run(match error.kind() {
        ErrorKind::AddrInUse => {
            format!("the port of {address} is in use: stop what holds it, or choose another {flag}")
        }
        _ => format!("cannot listen on {address:?} ({error}): give {flag} a HOST:PORT that this user may bind"),
    })
}
