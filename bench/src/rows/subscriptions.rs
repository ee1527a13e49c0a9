//! One producer and three Shared consumers, against Pulsar and firn in turn.

use super::side_by_side::{Entrant, alternate};
use crate::Result;
use crate::options::Part;
use crate::report::{Limit, Measure, Results, Row, Section, Series, Trial};
use crate::rig::{Client, Contender, Rig, Workload};

const WORKLOADS: [(Part, Workload); 2] =
    [(Part::SharedBatched, Workload::SHARED_BATCHED), (Part::SharedUnbatched, Workload::SHARED_UNBATCHED)];
const CLIENTS: [Client; 1] = [Client::Loadgen];

pub fn measure(rig: &Rig, trials: &mut Vec<Trial>) -> Result<()> {
    let workloads: Vec<_> = WORKLOADS.iter().filter(|(part, _)| rig.options.wants(*part)).collect();
    if workloads.is_empty() {
        return Ok(());
    }
    let mut entrants = Vec::new();
    for contender in rig.options.contenders().into_iter().filter(|contender| !contender.is_kafka()) {
        let mut entrant = Entrant::start(rig, contender)?;
        if contender == Contender::Pulsar {
            // Pulsar has far more to compile than Kafka, and small entries get it done soonest.
            entrant.warm(rig, &CLIENTS, Workload::SHARED_UNBATCHED, 3 * rig.effort.first_warming_seconds)?;
        }
        entrants.push(entrant);
    }
    workloads.into_iter().try_for_each(|(_, workload)| alternate(rig, &mut entrants, &CLIENTS, *workload, trials))
}

pub fn judge(results: &Results) -> Vec<Row> {
    let mut rows = Vec::new();
    for trial in results.trials.iter().filter(|trial| Workload::is_shared(trial.workload)) {
        let name = |what: &str| format!("{}: {what}; {}", trial.workload, trial.server.label());
        if let Some(failure) = &trial.failure {
            rows.push(Row::failed(Section::Subscriptions, name("a run"), failure));
        } else if trial.server != Contender::Pulsar {
            let row = |measure: Measure| Row::new(Section::Subscriptions, name(measure.name), trial.series(measure));
            let (mut cpu, mut memory) = (row(Measure::CPU), row(Measure::MEMORY).by_highest());
            if let Some(pulsar) = results.trial(trial.workload, trial.client, Contender::Pulsar) {
                let (its_cpu, its_peak) = (pulsar.series(Measure::CPU), pulsar.series(Measure::MEMORY).highest());
                cpu = cpu.target(Limit::AtMost(its_cpu.median() / 3.0), "a third").beside("Pulsar", its_cpu);
                memory = memory.beside("Pulsar", Series::of(Measure::MEMORY.unit, [its_peak]));
            }
            rows.extend([cpu, memory]);
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Verdict;
    use crate::rig::{Run, Seen, Spent};

    fn trial(server: Contender, process_seconds: f64) -> Trial {
        let seen = Seen { records_per_second: 0.0, p50_ms: 0.0, p99_ms: 0.0, p999_ms: 0.0, warnings: Vec::new() };
        let cpu = Spent { process_seconds, ..Spent::default() };
        let run = Run { seen, mb_per_second: 0.0, appended_records: 1_000_000, cpu, peak_resident_mib: 1.0 };
        Trial { workload: "shared-batched", client: Client::Loadgen, server, runs: vec![run], failure: None }
    }

    fn verdict(trials: Vec<Trial>) -> Verdict {
        let mut results = Results::default();
        results.trials = trials;
        assert!(results.peak_memory(Contender::Firn).is_none(), "it is not compared with Kafka's");
        judge(&results)[0].verdict
    }

    #[test]
    fn firn_may_take_a_third_of_pulsars_time() {
        assert_eq!(verdict(vec![trial(Contender::Pulsar, 12.0), trial(Contender::Firn, 4.0)]), Verdict::Holds);
        assert_eq!(verdict(vec![trial(Contender::Pulsar, 12.0), trial(Contender::Firn, 4.1)]), Verdict::Misses);
        assert_eq!(verdict(vec![trial(Contender::Firn, 1.0)]), Verdict::NotJudged);
    }
}
