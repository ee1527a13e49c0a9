use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::process::{Command, ExitCode, Stdio};

use clap::Parser;
use firn_simulation::{Event, Failed, run_seeds};
use tracing::Level;
use tracing_subscriber::fmt::format::Writer;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A node that is killed does not let go of all its memory, and only the end of a real process gives that back.
const SEEDS_PER_PROCESS: u64 = 100;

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

/// Returns how often each of [`Event::ALL`] happened. `None` if a seed failed, which has been said.
fn run_here(seeds: Range<u64>, threads: usize) -> Option<Vec<u64>> {
    let tally = run_seeds(seeds, threads).inspect_err(|Failed(seed)| eprintln!("seed {seed} failed")).ok()?;
    Some(Event::ALL.iter().map(|&event| tally.count(event)).collect())
}

/// As [`run_here`], in one process after another.
fn run_in_parts(seeds: Range<u64>, threads: usize) -> Option<Vec<u64>> {
    let mut sums = vec![0; Event::ALL.len()];
    for from in seeds.clone().step_by(SEEDS_PER_PROCESS as usize) {
        let count = SEEDS_PER_PROCESS.min(seeds.end - from);
        let part = Command::new(std::env::current_exe().expect("the program has a path"))
            .args([format!("--from={from}"), format!("--seeds={count}"), format!("--threads={threads}")])
            .stderr(Stdio::inherit())
            .output()
            .expect("the program can start itself");
        if !part.status.success() {
            eprintln!("the run of {count} from seed {from} ended with {}", part.status);
            return None;
        }
        for (sum, line) in sums.iter_mut().zip(String::from_utf8_lossy(&part.stdout).lines()) {
            let count = line.split_whitespace().next().and_then(|count| count.parse::<u64>().ok());
            *sum += count.expect("a line starts with its count");
        }
    }
    Some(sums)
}

fn main() -> ExitCode {
    let Arguments { mut seeds, mut from, threads, replay } = Arguments::parse();
    if let Some(seed) = replay {
        (from, seeds) = (seed, 1);
        let timer: fn(&mut Writer<'_>) -> fmt::Result = simulated_time;
        tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_ansi(false).with_timer(timer).init();
    }
    let threads = threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let range = from..from.saturating_add(seeds);
    let counts = if seeds > SEEDS_PER_PROCESS { run_in_parts(range, threads) } else { run_here(range, threads) };
    let Some(counts) = counts else { return ExitCode::FAILURE };
    counts.iter().zip(Event::ALL).for_each(|(count, event)| println!("{count:>10}  {event}"));
    println!("passed: {seeds} from seed {from}");
    ExitCode::SUCCESS
}
