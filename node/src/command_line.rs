//! The commands.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::check::{CheckFlags, check};
use crate::config::{ConfigCommandFlags, config};
use crate::demo::{DemoFlags, demo};
use crate::drain::{DrainFlags, drain};
use crate::failure::Failure;
use crate::inspect::{InspectFlags, inspect};
use crate::keys::{KeysFlags, keys};
use crate::manual::{CompletionsFlags, ManualFlags, completions, manual};
use crate::process;
use crate::restore::{RestoreFlags, restore};
use crate::serve::{ServeFlags, serve};
use crate::subscription::{SubscriptionFlags, subscription};
use crate::topic::{TopicFlags, topic};
use crate::tune::{TuneFlags, tune};
use crate::user::{UserFlags, user};

/// A log storage node for Kafka and Pulsar clients: new records on local NVMe, old ones in object storage.
#[derive(Parser)]
#[command(name = "firn", version)]
#[command(after_help = "Exit status: 0 success, 1 a finding or a failed run, 2 wrong usage or could not run.")]
pub struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the node
    Serve(ServeFlags),
    /// Start a throwaway node, write, offload, read both tiers back, and print the latencies
    Demo(DemoFlags),
    /// Create, inspect, change and delete the topics of a running node
    Topic(TopicFlags),
    /// List, inspect, reset and delete the Pulsar subscriptions of a running node
    Subscription(SubscriptionFlags),
    /// Create, change and delete the users of a running node, and their grants
    User(UserFlags),
    /// Check the settings that `firn serve` would run with, or show them
    Config(ConfigCommandFlags),
    /// Put all that a running node holds in the bucket now, as before a planned move
    Drain(DrainFlags),
    /// Find out whether metadata, local segments and the bucket agree
    Check(CheckFlags),
    /// Make a new data directory from a lost node's bucket, and take the bucket over
    Restore(RestoreFlags),
    /// Print a file of a data directory, or an object of a bucket, in readable form
    Inspect(InspectFlags),
    /// Make, rotate and list the keys that encrypt the bucket
    Keys(KeysFlags),
    /// Report how this host suits the node, tune it, or measure its disk
    Tune(TuneFlags),
    /// Print a script that lets a shell complete these commands and their flags
    Completions(CompletionsFlags),
    /// Write the man pages and completions for a package
    #[command(hide = true)]
    Manual(ManualFlags),
}

impl CommandLine {
    /// Takes over the process's panics, signals and log.
    pub fn run(self) -> ExitCode {
        process::abort_on_panic();
        firn_io::host::keep_freed_memory();
        let outcome = match self.command {
            Command::Serve(flags) => serve(flags),
            Command::Demo(flags) => demo(flags),
            Command::Topic(flags) => topic(flags),
            Command::Subscription(flags) => subscription(flags),
            Command::User(flags) => user(flags),
            Command::Config(flags) => config(flags),
            Command::Drain(flags) => drain(flags),
            Command::Check(flags) => check(flags),
            Command::Restore(flags) => restore(flags),
            Command::Inspect(flags) => inspect(flags),
            Command::Keys(flags) => keys(flags),
            Command::Completions(flags) => completions(flags),
            Command::Manual(flags) => manual(flags),
            Command::Tune(flags) => return tune(flags).unwrap_or_else(Failure::report),
        };
        outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
    }
}
