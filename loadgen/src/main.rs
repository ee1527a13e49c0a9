//! The command line of the load generator.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use firn_loadgen::{ConsumeOptions, ProduceOptions, Progress, Report, Target, TiersOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures a Kafka-protocol broker, and verifies every record that it reads back.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 success, 1 a finding or a failed run, 2 wrong usage or could not run.")]
struct Arguments {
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
}

#[derive(Subcommand)]
enum Command {
    /// Write self-verifying records, at a set rate or flat out
    Produce(ProduceOptions),
    /// Read records back, checking content, order, gaps and duplicates
    Consume(ConsumeOptions),
    /// Fill a tiered topic, and measure appends and reads of each tier
    Tiers(TiersOptions),
}

fn main() -> ExitCode {
    let Arguments { command, json, quiet, target } = Arguments::parse();
    let progress = if quiet { Progress::Hidden } else { Progress::Stderr };
    let outcome = match command {
        Command::Produce(options) => firn_loadgen::produce(&target, &options, progress),
        Command::Consume(options) => firn_loadgen::consume(&target, &options, progress),
        Command::Tiers(options) => firn_loadgen::tiers(&target, &options, progress),
    };
    let (status, complaint) = match outcome.map(|report| (print(&report, json), report.passed())) {
        Ok((Ok(()), true)) => return ExitCode::SUCCESS,
        Ok((Ok(()), false)) => (1, "the node's counters did not confirm every row".to_owned()),
        Ok((Err(error), _)) => (1, format!("cannot print the report: {error}")),
        Err(error) => (error.exit_status(), error.to_string()),
    };
    let _ = writeln!(io::stderr(), "firn-loadgen: {complaint}");
    ExitCode::from(status)
}

fn print(report: &Report, json: bool) -> io::Result<()> {
    let text = if json { serde_json::to_string_pretty(report)? } else { report.to_string() };
    writeln!(io::stdout(), "{}", text.trim_end())
}
