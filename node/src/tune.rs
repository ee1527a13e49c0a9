//! `firn tune`: the flags, the output and the exit status around `firn_tuning`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use firn_settings::Millis;
use firn_tuning::{Deployment, System, TuneError};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::failure::Failure;
use crate::process;
use crate::report::print;
use crate::resources::Cores;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit status: 0 nothing is advised, 1 something is or a change failed, 2 could not run.")]
pub struct TuneFlags {
    #[command(subcommand)]
    command: Option<TuneCommand>,
    /// The node's data directory, which need not exist yet
    #[arg(long, value_name = "DIR", default_value = "./firn-data")]
    data_dir: PathBuf,
    /// The cores that the node's shards run on, such as 0,2-5 [default: all]
    #[arg(long, value_name = "LIST")]
    cores: Option<String>,
    /// Record the old values, then set what is advised; needs root
    #[arg(long)]
    apply: bool,
    /// Restore what --apply changed; needs root
    #[arg(long, conflicts_with_all = ["apply", "data_dir", "cores"])]
    revert: bool,
    /// Read and write sys, proc, etc and var/lib under this directory; --data-dir is then a path within it
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum TuneCommand {
    /// Measure a disk and write the settings of the node's I/O gate
    Disk(DiskFlags),
}

#[derive(clap::Args)]
struct DiskFlags {
    /// A directory on the disk, which should be otherwise idle
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// How long to measure, from 100ms to 10m
    #[arg(long, value_name = "TIME", default_value = "10s")]
    duration: Millis,
    /// Where to write the settings for `firn serve --config` [default: DIR/disk.toml]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn tune(flags: TuneFlags) -> Result<ExitCode, Failure> {
    if let Some(TuneCommand::Disk(flags)) = flags.command {
        return tune_disk(flags);
    }
    let cores = flags.cores.as_deref().map(str::parse::<Cores>).transpose();
    let cores = cores.map_err(|reason| Failure::cannot_run(format!("--cores {reason}")))?;
    let deployment = Deployment { data_dir: flags.data_dir, cores: cores.map(|cores| cores.0) };
    let system = System::at(&flags.root).map_err(Failure::cannot_run)?;
    let is_settled = if flags.apply || flags.revert {
        let changes = if flags.apply { firn_tuning::apply(&system, &deployment) } else { firn_tuning::revert(&system) };
        let changes = changes.map_err(Failure::cannot_run)?;
        print(&changes, flags.json.then(|| serde_json::json!(changes)))?;
        changes.is_complete()
    } else {
        let report = firn_tuning::inspect(&system, &deployment).map_err(Failure::cannot_run)?;
        print(&report, flags.json.then(|| serde_json::json!(report)))?;
        !report.has_advice()
    };
    Ok(if is_settled { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn tune_disk(flags: DiskFlags) -> Result<ExitCode, Failure> {
    static SIGNAL: AtomicU8 = AtomicU8::new(0);
    let stop = Arc::new(AtomicBool::new(false));
    let stopper = stop.clone();
    process::watch_signals(&[SIGINT, SIGTERM], move |signal| {
        SIGNAL.store(signal as u8, Ordering::SeqCst);
        stopper.store(true, Ordering::SeqCst);
    })?;
    let output = flags.output.unwrap_or_else(|| flags.directory.join("disk.toml"));
    let duration = std::time::Duration::from_millis(flags.duration.0.try_into().unwrap_or(0));
    let report = firn_tuning::disk::tune(&flags.directory, duration, &output, stop).map_err(|error| match error {
        TuneError::Interrupted => Failure { status: 128 + SIGNAL.load(Ordering::SeqCst), sentence: error.to_string() },
        TuneError::Disk(_) => Failure::failed(error),
        _ => Failure::cannot_run(error),
    })?;
    print(&report, flags.json.then(|| serde_json::json!(report)))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::Parser;

    use super::*;
    use crate::config::{Config, ConfigFlags};

    #[derive(Parser)]
    struct Serve {
        #[command(flatten)]
        config: ConfigFlags,
    }

    #[test]
    fn the_node_loads_the_settings_that_a_measurement_writes() {
        // Beside the test binary, as the temporary directory may be in memory.
        let place = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let output = place.path().join("disk.toml");
        let report =
            firn_tuning::disk::tune(place.path(), Duration::from_millis(100), &output, Arc::default()).unwrap();

        let flags = Serve::parse_from(["serve", "--config", output.to_str().unwrap()]);
        let engine = Config::load(&flags.config, &Default::default(), &[]).unwrap().node.engine;
        assert_eq!(engine.background_bytes.bytes(), report.settings.background_bytes);
        assert_eq!(engine.catch_up_bytes.bytes(), report.settings.catch_up_bytes);
    }
}
