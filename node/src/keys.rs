//! `firn keys`: works on a key ring's file. It shows ids, and never a key.

use std::path::PathBuf;
use std::sync::Arc;

use firn_tier::KeyRingFile;
use serde_json::json;
use tracing::Level;

use crate::config::LogFormat;
use crate::failure::Failure;
use crate::process;
use crate::report::{print, table};

#[derive(clap::Args)]
pub struct KeysFlags {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a key and make it the current one; the first call makes the file
    New(Ring),
    /// List the ids of the keys
    List(Ring),
}

#[derive(clap::Args)]
struct Ring {
    /// The key ring, as remote.encryption.keyring names it
    #[arg(long, value_name = "FILE")]
    keyring: PathBuf,
}

pub fn keys(flags: KeysFlags) -> Result<(), Failure> {
    process::start_log(Level::WARN, LogFormat::Text);
    let (ring, text) = match flags.action {
        Action::New(Ring { keyring }) => {
            let ring = KeyRingFile::add_key(&keyring).map_err(Failure::cannot_run)?;
            let text = format!(
                "The current key of {keyring:?} is now {}. Back the file up: without it the bucket cannot be read.\n",
                ring.current()
            );
            (Arc::new(ring), text)
        }
        Action::List(Ring { keyring }) => {
            let ring = KeyRingFile::open(&keyring).map_err(Failure::cannot_run)?.keys().ring();
            let row = |id: &str| [id, if id == ring.current() { "yes" } else { "no" }].map(str::to_owned);
            let text = table(["key", "current"], 2, ring.ids().map(row)).to_string();
            (ring, text)
        }
    };
    print(&text, flags.json.then(|| json!({ "current": ring.current(), "keys": Vec::from_iter(ring.ids()) })))
}
