//! What a client trusts, and what it shows.

use std::path::Path;
use std::sync::Arc;

use rustls::{ClientConfig, RootCertStore};

use crate::files::{Pem, TlsError};

/// Without `authorities` the host's are trusted. `identity` is a certificate chain and its key.
pub fn client_config(authorities: Option<&Path>, identity: Option<[&Path; 2]>) -> Result<Arc<ClientConfig>, TlsError> {
    let roots = authorities.map_or_else(|| Ok(roots_of_host()), |path| Pem::read(path)?.authorities())?;
    let builder = ClientConfig::builder_with_provider(crate::ciphers()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring serves every version").with_root_certificates(roots);
    let Some([chain, key]) = identity else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let (chain, key) = (Pem::read(chain)?, Pem::read(key)?);
    let config = builder.with_client_auth_cert(chain.certificates()?, key.key()?);
    config.map(Arc::new).map_err(|error| key.unfit_for(&chain, &error))
}

fn roots_of_host() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}
