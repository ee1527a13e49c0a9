//! Starts, drives and meters the programs that take part. Whatever it starts or writes goes when it is dropped.

mod broker;
mod bucket;
mod check;
mod child;
mod cpu;
mod fio;
mod load;
mod machine;
mod metrics;
mod pulsar;
mod security;
mod server;
pub mod wait;

use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs};

use firn_io::host;
use tempfile::TempDir;

pub use self::broker::Broker;
pub use self::bucket::Bucket;
pub use self::check::Check;
pub use self::cpu::{Meter, Spent};
pub use self::fio::Device;
#[cfg(test)]
pub use self::load::Seen;
pub use self::load::{Client, Loadgen, Run, Workload};
pub use self::machine::describe;
pub use self::metrics::Metrics;
pub use self::pulsar::PulsarClient;
pub use self::server::{Contender, Server};
use crate::Result;
use crate::options::{Effort, Options, Part};

pub const MIB: u64 = 1 << 20;

pub struct Rig {
    pub options: Options,
    pub effort: Effort,
    pub cores: Vec<usize>,
    pub started: Instant,
    firn: PathBuf,
    loadgen: PathBuf,
    franz_go: PathBuf,
    scratch: TempDir,
}

impl Rig {
    pub fn prepare(options: Options) -> Result<Self> {
        let program = |given: &Option<PathBuf>, name: &str, is_needed: bool| -> Result<PathBuf> {
            let path = given.clone().unwrap_or(env::current_exe()?.with_file_name(name));
            if is_needed && !path.is_file() {
                return Err(format!("{} is missing: bench/run builds it", path.display()).into());
            }
            Ok(std::path::absolute(path)?)
        };
        let needs_franz_go = options.clients.contains(&Client::FranzGo)
            && [Part::Bulk, Part::Small, Part::Steady, Part::Wide].into_iter().any(|part| options.wants(part));
        let firn = program(&options.firn, "firn", true)?;
        let loadgen = program(&options.loadgen, "firn-loadgen", true)?;
        let franz_go = program(&options.franz_go, "firn-bench-franz-go", needs_franz_go)?;

        let unusable = |flag: &str, path: &Path, error| format!("cannot write in {flag} {}: {error}", path.display());
        let scratch = tempfile::Builder::new().prefix("firn-bench-").tempdir_in(&options.data_dir);
        let scratch = scratch.map_err(|error| unusable("--data-dir", &options.data_dir, error))?;
        if host::is_in_memory(scratch.path())? {
            return Err(format!("{} is in memory: give --data-dir a disk", options.data_dir.display()).into());
        }
        fs::create_dir_all(&options.output).map_err(|error| unusable("--output", &options.output, error))?;
        host::raise_open_file_limit();
        let (effort, cores, started) = (options.effort(), host::allowed_cores(), Instant::now());
        Ok(Self { options, effort, cores, started, firn, loadgen, franz_go, scratch })
    }

    /// Tells whoever is watching how far the run has come.
    pub fn say(&self, text: impl std::fmt::Display) {
        let seconds = self.started.elapsed().as_secs();
        eprintln!("[{}:{:02}] {text}", seconds / 60, seconds % 60);
    }

    /// Makes a key ring, or adds a key to it, and returns the flag that has a node encrypt with it.
    pub fn encryption_flag(&self) -> Result<String> {
        let path = self.scratch.path().join("keyring");
        child::Child::output(
            "firn keys",
            child::command(&self.firn, &[]).args(["keys", "new", "--keyring"]).arg(&path),
        )?;
        Ok(format!("--set=remote.encryption.keyring={}", path.display()))
    }

    fn directory(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(self.scratch.path())?)
    }
}

/// Cores as `taskset` and `firn serve` take them.
pub fn core_list(cores: &[usize]) -> String {
    cores.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}
