//! TLS for the node's listeners and their clients: from PEM files to what rustls needs, and from records to plain text.
//!
//! This crate knows nothing of sockets, protocols or users.

mod client;
mod decrypt;
mod files;
mod server;
mod settings;

pub use client::client_config;
pub use decrypt::decrypt;
pub use files::TlsError;
pub use server::{Acceptor, AcceptorFiles, common_name};
pub use settings::{ClientCertificates, Port, TlsSettings};

#[expect(deprecated, reason = "it lacks post-quantum key exchange, but the stores' clients use ring already")]
fn ciphers() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
