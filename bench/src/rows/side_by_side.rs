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
    let (mut entrants, clients) = (start(rig, results)?, &rig.options.clients);
    if !workloads.is_empty() {
        // Many small requests are the quickest way to have the common path compiled.
        for entrant in entrants.iter_mut().filter(|entrant| entrant.contender.is_kafka()) {
            entrant.warm(rig, clients, Workload::SMALL, rig.effort.first_warming_seconds)?;
        }
    }
    workloads.into_iter().try_for_each(|workload| alternate(rig, &mut entrants, clients, workload, &mut results.trials))
}

/// Starts each server on an empty directory, as often as start-up is to be timed, and keeps the last.
fn start(rig: &Rig, results: &mut Results) -> Result<Vec<Entrant>> {
    let is_timed = rig.options.wants(Part::StartUp);
    let mut entrants = Vec::new();
    for rounds_left in (0..if is_timed { rig.effort.repetitions } else { 1 }).rev() {
        for contender in rig.options.contenders().into_iter().filter(|contender| *contender != Contender::Pulsar) {
            if contender == Contender::KafkaSync && rounds_left > 0 {
                continue;
            }
            let entrant = Entrant::start(rig, contender)?;
            if is_timed {
                let series = results.start_ups.entry(contender).or_insert(Series::new("ms"));
                series.push(entrant.server.start_up.as_secs_f64() * 1000.0);
            }
            if contender.is_kafka() {
                results.kafka_settings.insert(contender, entrant.server.kafka_settings()?);
            }
            if rounds_left == 0 {
                entrants.push(entrant);
            }
        }
    }
    Ok(entrants)
}

pub fn alternate(
    rig: &Rig,
    entrants: &mut [Entrant],
    clients: &[Client],
    workload: Workload,
    trials: &mut Vec<Trial>,
) -> Result<()> {
    // `--servers` may name none that speaks this workload's protocol.
    if entrants.is_empty() {
        return Ok(());
    }
    let warm = |entrant: &mut Entrant| {
        let max_seconds = if entrant.contender == Contender::KafkaSync { 0 } else { rig.effort.warming_seconds };
        entrant.warm(rig, clients, workload, max_seconds).err().map(|error| error.to_string())
    };
    let failures: Vec<Option<String>> = entrants.iter_mut().map(warm).collect();
    wait::check()?;
    let mut taken = Vec::new();
    for &client in clients {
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
pub struct Entrant {
    contender: Contender,
    server: Server,
    passing_topics: u32,
}

impl Entrant {
    pub fn start(rig: &Rig, contender: Contender) -> Result<Self> {
        rustix::fs::sync();
        let mut server = contender.start(rig)?;
        server.suspend()?;
        rig.say(format_args!("{} started in {:.0?}", contender.label(), server.start_up));
        Ok(Self { contender, server, passing_topics: 0 })
    }

    /// Runs the workload unmeasured: once on firn, and on a JVM until each client leaves its compilers nearly idle.
    /// A JVM meets every client, however short `max_seconds` is.
    pub fn warm(&mut self, rig: &Rig, clients: &[Client], workload: Workload, max_seconds: u64) -> Result<()> {
        let (start, mut quiet_runs) = (Instant::now(), 0);
        for (runs, &client) in (1..).zip(clients.iter().cycle()) {
            let run = self.take_turn(rig, client, workload, "warming")?;
            quiet_runs = if run.cpu.compiler_share() < WARM_COMPILER_SHARE { quiet_runs + 1 } else { 0 };
            let is_warm = !self.contender.is_jvm() || quiet_runs == clients.len();
            if is_warm || (runs >= clients.len() && start.elapsed().as_secs() >= max_seconds) {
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

    /// Each run of `bulk` or of a shared subscription has a topic of its own, which is then deleted to free the disk
    /// and the page cache.
    fn produce(&mut self, rig: &Rig, client: Client, workload: Workload) -> Result<Run> {
        let is_shared = Workload::is_shared(workload.name);
        let is_passing = is_shared || workload == Workload::BULK;
        self.passing_topics += u32::from(is_passing);
        let topic =
            if is_passing { format!("{}{}", workload.name, self.passing_topics) } else { workload.name.to_owned() };
        if is_shared {
            let run = Run::measure_shared(rig, &self.server, workload, &topic)?;
            // Pulsar frees its disk only much later, whether or not the topic is deleted.
            return if self.contender == Contender::Pulsar {
                Ok(run)
            } else {
                self.server.delete_topic(&topic).map(|()| run)
            };
        }
        self.server.broker()?.create_topic(&topic, workload.partitions, &[])?;
        let run = Run::measure(rig, &self.server, client, workload, &topic)?;
        if is_passing {
            self.server.delete_topic(&topic)?;
        }
        Ok(run)
    }
}
