//! The node's certificate, which follows its files.

use std::net::IpAddr;
use std::sync::{Arc, PoisonError, RwLock};

use firn_metrics::{Gauge, Registry};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ServerConfig, ServerConnection};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::files::{Pem, TlsError};
use crate::settings::{ClientCertificates, TlsSettings};

/// What a listener answers handshakes with. Clones share it.
#[derive(Clone)]
pub struct Acceptor(Arc<RwLock<Arc<Identity>>>);

struct Identity {
    config: Arc<ServerConfig>,
    names: Vec<GeneralName>,
    /// Since 1970.
    expiry_seconds: i64,
}

impl Acceptor {
    /// For one new connection.
    pub fn config(&self) -> Arc<ServerConfig> {
        self.identity().config.clone()
    }

    /// The host that a client, which has reached `ip`, can check against the certificate when it comes back. `None` if
    /// that is `ip` itself. Java's clients do not say which name they know, unless it has a dot.
    pub fn host_for(&self, connection: &ServerConnection, ip: IpAddr) -> Option<String> {
        let octets = match ip.to_canonical() {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        let identity = self.identity();
        let has_ip =
            identity.names.iter().any(|name| matches!(name, GeneralName::IpAddress(it) if it.as_bytes() == octets));
        let own = identity.names.iter().filter_map(|name| match name {
            GeneralName::DnsName(name) if !has_ip && !name.as_str().contains('*') => Some(name.as_str()),
            _ => None,
        });
        let likeliest =
            own.min_by_key(|name| ((*name == "localhost") != ip.to_canonical().is_loopback(), name.contains('.')));
        connection.server_name().or(likeliest).map(str::to_owned)
    }

    fn identity(&self) -> Arc<Identity> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// An acceptor, and the files that it comes from.
pub struct AcceptorFiles {
    pub acceptor: Acceptor,
    settings: TlsSettings,
    in_use: Contents,
    last_fault: Option<TlsError>,
    expiry: Gauge,
    is_stale: Gauge,
}

impl AcceptorFiles {
    /// `None` if the settings name no certificate.
    pub fn open(settings: &TlsSettings, metrics: &Registry) -> Result<Option<Self>, TlsError> {
        let help = "When the certificate in use expires, or 0 without TLS.";
        let expiry = metrics.gauge("firn_tls_certificate_expiry_timestamp_seconds", help, &[]);
        let help = "1 while the TLS files have changed and cannot be used, so that the earlier ones stay in force.";
        let is_stale = metrics.gauge("firn_tls_stale", help, &[]);
        if settings.certificate.is_empty() {
            return Ok(None);
        }
        let in_use = Contents::read(settings)?;
        let identity = in_use.build(settings.client_certificates)?;
        expiry.set(identity.expiry_seconds);
        let acceptor = Acceptor(Arc::new(RwLock::new(identity)));
        Ok(Some(Self { acceptor, settings: settings.clone(), in_use, last_fault: None, expiry, is_stale }))
    }

    /// Reads the files again. Blocks. A fault counts once it is seen twice, as the files are replaced one by one.
    pub fn refresh(&mut self) {
        let fault = self.reload().err();
        match &fault {
            Some(fault) if self.last_fault.as_ref() == Some(fault) && self.is_stale.get() == 0 => {
                tracing::warn!("TLS goes on with the files as they were: {fault}");
                self.is_stale.set(1);
            }
            Some(_) => {}
            None => self.is_stale.set(0),
        }
        self.last_fault = fault;
    }

    fn reload(&mut self) -> Result<(), TlsError> {
        let found = Contents::read(&self.settings)?;
        if found != self.in_use {
            let identity = found.build(self.settings.client_certificates)?;
            self.expiry.set(identity.expiry_seconds);
            *self.acceptor.0.write().unwrap_or_else(PoisonError::into_inner) = identity;
            self.in_use = found;
            tracing::info!("the TLS files have changed, and new connections use them");
        }
        Ok(())
    }
}

#[derive(Eq, PartialEq)]
struct Contents {
    chain: Pem,
    key: Pem,
    client_authorities: Option<Pem>,
}

impl Contents {
    fn read(settings: &TlsSettings) -> Result<Self, TlsError> {
        let read = |path: &String| Pem::read(path.as_ref());
        let client_authorities = Some(&settings.client_authorities).filter(|path| !path.is_empty()).map(read);
        let (chain, key) = (read(&settings.certificate)?, read(&settings.key)?);
        Ok(Self { chain, key, client_authorities: client_authorities.transpose()? })
    }

    fn build(&self, client_certificates: ClientCertificates) -> Result<Arc<Identity>, TlsError> {
        let provider = crate::ciphers();
        let verifier = match &self.client_authorities {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(file) => {
                let builder = WebPkiClientVerifier::builder_with_provider(file.authorities()?.into(), provider.clone());
                let built = match client_certificates {
                    ClientCertificates::Optional => builder.allow_unauthenticated().build(),
                    ClientCertificates::Required => builder.build(),
                };
                built.map_err(|error| file.fault(format!("cannot be used: {error}")))?
            }
        };
        let chain = self.chain.certificates()?;
        let own = Certificate::from_der(&chain[0]).map_err(|error| self.chain.fault(format!("is damaged: {error}")))?;
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.expect("ring serves every version").with_client_cert_verifier(verifier);
        let config = builder.with_single_cert(chain, self.key.key()?);
        let mut config = config.map_err(|error| self.key.unfit_for(&self.chain, &error))?;
        // Connections last long, and a resumed session would outlive the client's certificate.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        let names = own.tbs_certificate().get_extension::<SubjectAltName>().ok().flatten();
        Ok(Arc::new(Identity {
            config: Arc::new(config),
            names: names.map(|(_, names)| names.0).unwrap_or_default(),
            expiry_seconds: own.tbs_certificate().validity().not_after.to_unix_duration().as_secs() as i64,
        }))
    }
}

/// The name in the client's certificate, which the handshake has verified.
pub fn common_name(connection: &ServerConnection) -> Option<String> {
    let certificate = Certificate::from_der(connection.peer_certificates()?.first()?).ok()?;
    Some(certificate.tbs_certificate().subject().common_name().ok()??.value().into_owned())
}
