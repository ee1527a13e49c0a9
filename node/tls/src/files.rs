//! Reading PEM files.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const FILE_BYTES_MAX: u64 = 4 << 20;

/// It names the file, and never quotes it.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct TlsError(pub(crate) String);

#[derive(Eq, PartialEq)]
pub(crate) struct Pem {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Pem {
    pub fn read(path: &Path) -> Result<Self, TlsError> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(FILE_BYTES_MAX).read_to_end(&mut bytes));
        read.map_err(|error| TlsError(format!("cannot read {path:?}: {error}")))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
        Ok(Self { path: path.to_owned(), bytes })
    }

    pub fn fault(&self, fault: impl Display) -> TlsError {
        TlsError(format!("{:?} {fault}", self.path))
    }

    /// At least one.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.bytes).collect();
        found.ok().filter(|found| !found.is_empty()).ok_or_else(|| self.fault("is not a PEM file of certificates"))
    }

    pub fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        PrivateKeyDer::from_pem_slice(&self.bytes).map_err(|_| {
            self.fault("has no private key in PEM form, or one under a passphrase: `openssl pkey` converts those")
        })
    }

    pub fn authorities(&self) -> Result<RootCertStore, TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            roots.add(certificate).map_err(|error| self.fault(format!("cannot be an authority: {error}")))?;
        }
        Ok(roots)
    }

    /// For a key that rustls has refused.
    pub fn unfit_for(&self, chain: &Self, error: &rustls::Error) -> TlsError {
        let hint = "the first certificate must be the key's own, and of X.509 version 3";
        self.fault(format!("cannot be used with {:?} ({error}): {hint}", chain.path))
    }
}
