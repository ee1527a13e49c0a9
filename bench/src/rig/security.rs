//! A certificate and a password for one node, and the flags with which it and its clients use them.

use std::fs;
use std::sync::Arc;

use firn_credentials::Credentials;
use rustls::ClientConfig;
use tempfile::TempDir;

use super::Rig;
use crate::Result;

pub const USER: &str = "admin";

pub struct Security {
    directory: TempDir,
    pub password: String,
    pub tls: Arc<ClientConfig>,
}

impl Security {
    pub fn new(rig: &Rig) -> Result<Self> {
        let (directory, password) = (rig.directory()?, format!("{:032x}", fastrand::u128(..)));
        let made = rcgen::generate_simple_self_signed(["127.0.0.1", "localhost"].map(String::from))?;
        let certificate = directory.path().join("certificate");
        fs::write(&certificate, made.cert.pem())?;
        fs::write(directory.path().join("key"), made.signing_key.serialize_pem())?;
        fs::write(directory.path().join("password"), &password)?;
        let tls = Credentials { ca_file: Some(certificate), ..Default::default() }.tls()?;
        Ok(Self { directory, password, tls })
    }

    pub fn node_flags(&self) -> [String; 5] {
        [
            "--set=tls.listeners=kafka".to_owned(),
            self.file_flag("--set=tls.certificate.file", "certificate"),
            self.file_flag("--set=tls.key.file", "key"),
            "--set=auth.enable=true".to_owned(),
            self.file_flag("--set=auth.admin.password.file", "password"),
        ]
    }

    pub fn loadgen_flags(&self) -> [String; 3] {
        [
            self.file_flag("--ca-file", "certificate"),
            format!("--user={USER}"),
            self.file_flag("--password-file", "password"),
        ]
    }

    fn file_flag(&self, flag: &str, name: &str) -> String {
        format!("{flag}={}", self.directory.path().join(name).display())
    }
}
