//! The same producers against Kafka and firn in turn. Only the server being measured runs; the others are suspended.

use std::time::Instant;

use crate::Result;
use crate::options::{Part, name_of};
use crate::report::{Results, Series, Trial};
use crate::rig::{Client, Contender, Rig, Run, Server, Workload, wait};

/// `wide` is last, so that its partitions weigh on no other row.
const WORKLOADS: [(Part, Workload); 4] = [
    (Part::Bulk, Workload::BULK),
    (Part::Small, Workload::SMALL),
    (Part::Steady, Workload::STEADY),
    (Part::Wide, Workload::WIDE),
];

/// A JVM is warm once its compilers take less than this share of its processor time.
const WARM_COMPILER_SHARE: f64 = 0.03;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let workloads = WORKLOADS.iter().filter(|(part, _)| rig.options.wants(*part)).map(|(_, workload)| *workload);
    let workloads: Vec<Workload> = workloads.collect();
    if workloads.is_empty() && !rig.options.wants(Part::StartUp) {
        return Ok(());
    }
    let mut entrants = start(rig, results)?;
    if !workloads.is_empty() {
        // Many small requests are the quickest way to have the common path compiled.
        for entrant in entrants.iter_mut().filter(|entrant| entrant.contender.is_kafka()) {
            entrant.warm(rig, Workload::SMALL, rig.effort.first_warming_seconds)?;
        }
    }
    workloads.into_iter().try_for_each(|workload| alternate(rig, &mut entrants, workload, &mut results.trials))
}

/// Starts each server on an empty directory, as often as start-up is to be timed, and keeps the last.
fn start(rig: &Rig, results: &mut Results) -> Result<Vec<Entrant>> {
    let is_timed = rig.options.wants(Part::StartUp);
    let mut entrants = Vec::new();
    for rounds_left in (0..if is_timed { rig.effort.repetitions } else { 1 }).rev() {
        for contender in rig.options.contenders() {
            if contender == Contender::KafkaSync && rounds_left > 0 {
                continue;
            }
            rustix::fs::sync();
            let mut server = contender.start(rig)?;
            server.suspend()?;
            rig.say(format_args!("{} started in {:.0?}", contender.label(), server.start_up));
            if is_timed {
                let series = results.start_ups.entry(contender).or_insert(Series::new("ms"));
                series.push(server.start_up.as_secs_f64() * 1000.0);
            }
            if contender.is_kafka() {
                results.kafka_settings.insert(contender, server.kafka_settings()?);
            }
            if rounds_left == 0 {
                entrants.push(Entrant { contender, server, bulk_topics: 0 });
            }
        }
    }
    Ok(entrants)
}

fn alternate(rig: &Rig, entrants: &mut [Entrant], workload: Workload, trials: &mut Vec<Trial>) -> Result<()> {
    let warm = |entrant: &mut Entrant| {
        let max_seconds = if entrant.contender == Contender::KafkaSync { 0 } else { rig.effort.warming_seconds };
        entrant.warm(rig, workload, max_seconds).err().map(|error| error.to_string())
    };
    let failures: Vec<Option<String>> = entrants.iter_mut().map(warm).collect();
    wait::check()?;
    let mut taken = Vec::new();
    for &client in &rig.options.clients {
        taken.extend(entrants.iter().zip(failures.clone()).map(|(entrant, failure)| Trial {
            workload: workload.name,
            client,
            server: entrant.contender,
            runs: Vec::new(),
            failure,
        }));
    }
    for repetition in 0..rig.effort.repetitions {
        for of_client in taken.chunks_mut(entrants.len()) {
            // Each repetition starts with another server, so that none always has the same place.
            for index in (0..entrants.len()).map(|turn| (turn + repetition) % of_client.len()).collect::<Vec<_>>() {
                let trial = &mut of_client[index];
                // Syncing Kafka sets no target.
                if trial.failure.is_some() || (trial.server == Contender::KafkaSync && repetition > 0) {
                    continue;
                }
                match entrants[index].take_turn(rig, trial.client, workload, "measured") {
                    Ok(run) => trial.runs.push(run),
                    Err(error) => trial.failure = Some(error.to_string()),
                }
                wait::check()?;
            }
        }
    }
    trials.extend(taken);
    Ok(())
}

/// A server that is suspended except during its own runs.
struct Entrant {
    contender: Contender,
    server: Server,
    bulk_topics: u32,
}

impl Entrant {
    /// Runs the workload unmeasured: once on firn, and on Kafka until each client leaves its compilers nearly idle.
    /// Kafka meets every client, however short `max_seconds` is.
    fn warm(&mut self, rig: &Rig, workload: Workload, max_seconds: u64) -> Result<()> {
        let (start, mut quiet_runs) = (Instant::now(), 0);
        for (runs, &client) in (1..).zip(rig.options.clients.iter().cycle()) {
            let run = self.take_turn(rig, client, workload, "warming")?;
            quiet_runs = if run.cpu.compiler_share() < WARM_COMPILER_SHARE { quiet_runs + 1 } else { 0 };
            let is_warm = !self.contender.is_kafka() || quiet_runs == rig.options.clients.len();
            if is_warm || (runs >= rig.options.clients.len() && start.elapsed().as_secs() >= max_seconds) {
                break;
            }
        }
        Ok(())
    }

    fn take_turn(&mut self, rig: &Rig, client: Client, workload: Workload, purpose: &str) -> Result<Run> {
        self.server.resume()?;
        let outcome = self.produce(rig, client, workload);
        let outcome = self.server.suspend().and(outcome);
        let summary = outcome.as_ref().map_or_else(|error| format!("failed: {error}"), Run::to_string);
        rig.say(format_args!(
            "{}, {}, {}, {purpose}: {summary}",
            workload.name,
            name_of(client),
            self.contender.label()
        ));
        outcome
    }

    /// Each run of `bulk` has a topic of its own, which is then deleted to free the disk and the page cache.
    fn produce(&mut self, rig: &Rig, client: Client, workload: Workload) -> Result<Run> {
        let is_bulk = workload == Workload::BULK;
        self.bulk_topics += u32::from(is_bulk);
        let topic = if is_bulk { format!("bulk{}", self.bulk_topics) } else { workload.name.to_owned() };
        self.server.broker()?.create_topic(&topic, workload.partitions, &[])?;
        let run = Run::measure(rig, &self.server, client, workload, &topic)?;
        if is_bulk {
            self.server.delete_topic(&topic)?;
        }
        Ok(run)
    }
}
