//! What the commands that work through a node's admin port have in common.

use std::fmt::Display;

use firn_admin::{Client, ClientError};
use firn_credentials::CredentialFlags;
use serde_json::Value;

use crate::failure::Failure;
use crate::report::print;

pub const ADMIN_VARIABLE: &str = "FIRN_ADMIN";

#[derive(clap::Args)]
pub struct AdminFlags {
    /// The node's admin port
    #[arg(long, global = true, value_name = "URL", env = ADMIN_VARIABLE, default_value = "http://127.0.0.1:8080")]
    admin: String,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    credentials: CredentialFlags,
}

impl AdminFlags {
    pub fn connect(&self) -> Result<Client, Failure> {
        connect(&self.admin, &self.credentials)
    }

    pub fn print(&self, text: &impl Display, json: Value) -> Result<(), Failure> {
        print(text, self.json.then_some(json))
    }
}

pub fn connect(url: &str, credentials: &CredentialFlags) -> Result<Client, Failure> {
    let credentials = credentials.load().map_err(Failure::cannot_run)?;
    Client::new(url, &credentials).map_err(|reason| Failure::cannot_run(format!("--admin: {reason}")))
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Unreachable(_) => Failure::cannot_run(error),
            ClientError::Refused(_) => Failure::failed(error),
        }
    }
}
