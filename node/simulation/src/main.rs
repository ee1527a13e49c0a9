use std::fmt;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::Parser;
use firn_simulation::{Event, Failed, run_seeds};
use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs seeded histories of the engine, and stops at the first that breaks a promise.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run.
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many to run at a time [default: one on each core]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// Runs this seed alone, and prints its events and the engine's log.
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from", "threads"])]
    replay: Option<u64>,
}

fn simulated_time(line: &mut Writer<'_>) -> fmt::Result {
    write!(line, "{:8.3}", firn_io::sim::elapsed().unwrap_or_default().as_secs_f64())
}

fn main() -> ExitCode {
    let Arguments { mut seeds, mut from, threads, replay } = Arguments::parse();
    if let Some(seed) = replay {
        (from, seeds) = (seed, 1);
        let timer: fn(&mut Writer<'_>) -> fmt::Result = simulated_time;
        tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_ansi(false).with_timer(timer).init();
    }
    let threads = threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    match run_seeds(from..from.saturating_add(seeds), threads) {
        Ok(tally) => {
            Event::ALL.iter().for_each(|&event| println!("{:>10}  {event}", tally.count(event)));
            println!("{seeds} seeds from {from} passed");
            ExitCode::SUCCESS
        }
        Err(Failed(seed)) => {
            eprintln!("seed {seed} failed: see it again with --replay {seed}");
            ExitCode::FAILURE
        }
    }
}
