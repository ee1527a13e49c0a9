//! The command line of the load generator.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use firn_credentials::CredentialFlags;
use serde::Serialize;

use crate::consume::{ConsumeOptions, consume};
use crate::output::hlog::interval_log;
use crate::produce::{ProduceOptions, produce};
use crate::sweep::{SweepOptions, sweep};
use crate::workload::Workload;
use crate::{Comparison, Error, Progress, RunReport, SweepReport, Target, TiersOptions};

/// Measures a broker of Kafka's or Pulsar's protocol, and verifies every record that it reads back.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 success, 1 a finding or a failed run, 2 wrong usage or could not run.")]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the report as JSON
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Show no progress
    #[arg(long, global = true, help_heading = "Output")]
    quiet: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    credentials: CredentialFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a workload of producers and readers
    Run {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        output: Output,
    },
    /// Run a workload at rising rates, and find the knee
    Sweep {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        options: SweepOptions,
        #[command(flatten)]
        output: Output,
    },
    /// Set the JSON reports of runs side by side
    Compare {
        /// Ratios are to the first
        #[arg(required = true, num_args = 2.., value_name = "REPORT.json")]
        reports: Vec<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Print a workload as TOML
    Show(Choice),
    /// Write self-verifying records, at a set rate or flat out
    Produce(ProduceOptions),
    /// Read records back, checking content, order, gaps and duplicates
    Consume(ConsumeOptions),
    /// Fill a tiered topic, and measure appends and reads of each tier
    Tiers(TiersOptions),
}

#[derive(Args)]
struct Choice {
    /// A TOML file, or one of bulk, small, steady, wide, catch-up, random, mixed, shared-batched and shared-unbatched
    workload: String,
    /// Change a key of the workload, as in producers.rate=20000 or readers.tail.count=1
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Choice {
    fn load(&self) -> Result<Workload, Error> {
        Workload::load(&self.workload, &self.set)
    }
}

#[derive(Args)]
struct Output {
    /// Write the JSON, the HTML report and any interval log into this directory, replacing earlier ones
    #[arg(long = "output", value_name = "DIR", help_heading = "Output")]
    directory: Option<PathBuf>,
}

impl Output {
    /// Called before a run, so that a wrong path does not cost its result.
    fn prepare(&self) -> Result<(), Error> {
        let Some(directory) = &self.directory else { return Ok(()) };
        fs::create_dir_all(directory).map_err(|error| Error::CannotRun(format!("cannot create {directory:?}: {error}")))
    }

    fn write<T: AsRef<[u8]>>(&self, name: &str, content: impl FnOnce() -> io::Result<T>) -> Result<(), Error> {
        let Some(path) = self.directory.as_ref().map(|directory| directory.join(name)) else { return Ok(()) };
        let written = content().and_then(|content| fs::write(&path, content));
        written.map_err(|error| Error::Failed(format!("cannot write {path:?}: {error}")))
    }

    /// Prints `report`, and writes it as `STEM.json` and `STEM.html`. A closed stdout does not cost the files.
    fn deliver<R: Serialize + Display>(
        &self,
        stem: &str,
        report: &R,
        html: fn(&R) -> String,
        json: bool,
    ) -> Result<(), Error> {
        let printed = print(report, json);
        self.write(&format!("{stem}.json"), || Ok(serde_json::to_string_pretty(report)? + "\n"))?;
        self.write(&format!("{stem}.html"), || Ok(html(report)))?;
        printed
    }
}

/// Does what the binary does. The first of `arguments` is the program's name, as in [`std::env::args_os`].
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    match Arguments::try_parse_from(arguments).map(execute) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            let _ = writeln!(io::stderr(), "firn-loadgen: {error}");
            ExitCode::from(error.exit_status())
        }
        Err(usage) => {
            let _ = usage.print();
            ExitCode::from(usage.exit_code() as u8)
        }
    }
}

fn execute(Arguments { command, json, quiet, mut target, credentials }: Arguments) -> Result<(), Error> {
    // These reach no broker, so they ask for no password.
    if !matches!(command, Command::Compare { .. } | Command::Show(_)) {
        target.credentials = credentials.load().map_err(Error::CannotRun)?;
    }
    let progress = if quiet { Progress::Hidden } else { Progress::Stderr };
    match command {
        Command::Run { choice, output } => {
            let workload = choice.load()?;
            output.prepare()?;
            let recording = crate::run::record(&target, &workload, progress)?;
            let delivered = output.deliver("report", &recording.report, RunReport::html, json);
            delivered.and(output.write("latency.hlog", || interval_log(&recording)))
        }
        Command::Sweep { choice, options, output } => {
            let workload = choice.load()?;
            output.prepare()?;
            output.deliver("sweep", &sweep(&target, &workload, &options, progress)?, SweepReport::html, json)
        }
        Command::Compare { reports, output } => {
            let comparison = Comparison::of_files(&reports)?;
            output.prepare()?;
            output.deliver("comparison", &comparison, Comparison::html, json)
        }
        Command::Show(choice) => {
            let workload = choice.load()?;
            if json { print_json(&workload) } else { print_text(&workload.to_toml()?) }
        }
        Command::Produce(options) => print(&produce(&target, &options, progress)?, json),
        Command::Consume(options) => print(&consume(&target, &options, progress)?, json),
        Command::Tiers(options) => {
            let report = crate::tiers(&target, &options, progress)?;
            print(&report, json)?;
            match report.passed() {
                true => Ok(()),
                false => Err(Error::Failed("the node's counters did not confirm every row".into())),
            }
        }
    }
}

fn print(report: &(impl Serialize + Display), json: bool) -> Result<(), Error> {
    if json { print_json(report) } else { print_text(&report.to_string()) }
}

fn print_json(report: &impl Serialize) -> Result<(), Error> {
    print_text(&serde_json::to_string_pretty(report).map_err(cannot_print)?)
}

fn print_text(text: &str) -> Result<(), Error> {
    writeln!(io::stdout(), "{}", text.trim_end()).map_err(cannot_print)
}

fn cannot_print(error: impl Display) -> Error {
    Error::Failed(format!("cannot print the report: {error}"))
}
