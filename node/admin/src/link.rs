//! How a client has reached the admin port.

use std::net::SocketAddr;

#[derive(Clone)]
pub(crate) struct Link {
    pub local_address: SocketAddr,
    pub is_encrypted: bool,
    /// The name under which the client knows the node's certificate.
    pub server_name: Option<String>,
    /// The name in the client's certificate.
    pub client_name: Option<String>,
}

impl Link {
    pub fn plain(local_address: SocketAddr) -> Self {
        Self { local_address, is_encrypted: false, server_name: None, client_name: None }
    }

    /// `HOST:PORT` for a port of this node, with the host as the client knows it.
    pub fn address_of(&self, port: u16) -> String {
        match &self.server_name {
            Some(name) => format!("{name}:{port}"),
            None => SocketAddr::new(self.local_address.ip().to_canonical(), port).to_string(),
        }
    }
}
