//! What firn must reach beside Kafka with its defaults.

use crate::options::name_of;
use crate::report::{Limit, Measure, Results, Row, Section, Trial};
use crate::rig::Contender;

const SMALL_NODE_MIB: f64 = 320.0;

/// The limit for a figure, from Kafka's own and fio's sequential write.
type Rule = fn(kafka: f64, fio: f64) -> Limit;

const HALF: Rule = |kafka, _| Limit::AtMost(kafka / 2.0);
const TARGETS: [(&str, Measure, Rule, &str); 6] = [
    ("bulk", Measure::CPU, HALF, "half"),
    ("bulk", Measure::BYTE_RATE, |kafka, fio| Limit::AtLeast(kafka.min(0.4 * fio)), "Kafka's, or 40% of fio's if less"),
    ("small", Measure::CPU, |kafka, _| Limit::AtMost(kafka / 3.0), "a third"),
    ("small", Measure::RECORD_RATE, |kafka, _| Limit::AtLeast(1.5 * kafka), "1.5 times"),
    ("steady", Measure::P99, HALF, "half"),
    ("wide", Measure::P99, HALF, "half"),
];

pub fn judge(results: &Results) -> Vec<Row> {
    let fio = results.fio.as_ref().map_or(f64::NAN, |device| device.write.median());
    let name = |trial: &Trial, what: &str| {
        format!("{}: {what}; {}; {}", trial.workload, trial.server.label(), name_of(trial.client))
    };
    let mut rows = Vec::new();
    for (workload, measure, rule, reason) in TARGETS {
        let is_judged =
            |trial: &&Trial| trial.workload == workload && !trial.server.is_kafka() && trial.failure.is_none();
        for trial in results.trials.iter().filter(is_judged) {
            let row = Row::new(Section::Producers, name(trial, measure.name), trial.series(measure));
            rows.push(
                match results.trial(workload, trial.client, Contender::Kafka).map(|kafka| kafka.series(measure)) {
                    Some(kafka) => row.target(rule(kafka.median(), fio), reason).beside("Kafka", kafka),
                    None => row,
                },
            );
        }
    }
    // Syncing Kafka may fall behind. That is a result, and is noted with its figures.
    for trial in results.trials.iter().filter(|trial| trial.server != Contender::KafkaSync) {
        rows.extend(trial.failure.iter().map(|failure| Row::failed(Section::Producers, name(trial, "a run"), failure)));
    }
    for server in [Contender::Firn, Contender::Firn256] {
        rows.extend(memory(results, server).into_iter().chain(start_up(results, server)));
    }
    rows
}

fn memory(results: &Results, server: Contender) -> Option<Row> {
    let name = format!("{}; {}", Measure::MEMORY.name, server.label());
    let mut row = Row::new(Section::Footprint, name, results.peak_memory(server)?).by_highest();
    if let Some(mut kafka) = results.peak_memory(Contender::Kafka) {
        kafka.samples = vec![kafka.highest()];
        row = row.beside("Kafka", kafka);
    }
    Some(if server == Contender::Firn256 { row.target(Limit::Under(SMALL_NODE_MIB), "") } else { row })
}

fn start_up(results: &Results, server: Contender) -> Option<Row> {
    let row =
        Row::new(Section::Footprint, format!("start-up; {}", server.label()), results.start_ups.get(&server)?.clone());
    Some(match results.start_ups.get(&Contender::Kafka) {
        Some(kafka) => row.target(Limit::AtMost(kafka.median() / 10.0), "a tenth").beside("Kafka", kafka.clone()),
        None => row,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Series, Verdict};
    use crate::rig::{Client, Device, Run, Seen, Spent};

    /// A million records, so that seconds of processor time are microseconds a record.
    fn bulk(server: Contender, mb_per_second: f64, process_seconds: f64, kernel_seconds: f64) -> Trial {
        let seen = Seen { records_per_second: 0.0, p50_ms: 0.0, p99_ms: 0.0, p999_ms: 0.0, warnings: Vec::new() };
        let cpu = Spent { process_seconds, kernel_seconds, ..Spent::default() };
        let run = Run { seen, mb_per_second, appended_records: 1_000_000, cpu, peak_resident_mib: 1.0 };
        Trial { workload: "bulk", client: Client::Loadgen, server, runs: vec![run], failure: None }
    }

    fn verdicts(trials: Vec<Trial>, fio: f64) -> Vec<Verdict> {
        let mut results = Results::default();
        results.trials = trials;
        results.fio = Some(Device { write: Series::of("", [fio]), read: Series::new("") });
        judge(&results).iter().filter(|row| row.section == Section::Producers).map(|row| row.verdict).collect()
    }

    #[test]
    fn kernel_threads_count_against_the_server() {
        let with = |kernel| vec![bulk(Contender::Kafka, 100.0, 4.0, 0.0), bulk(Contender::Firn, 100.0, 1.5, kernel)];
        assert_eq!(verdicts(with(0.5), 1000.0)[0], Verdict::Holds);
        assert_eq!(verdicts(with(0.6), 1000.0)[0], Verdict::Misses);
    }

    #[test]
    fn only_a_slow_disk_excuses_less_than_kafkas_throughput() {
        let trials = || vec![bulk(Contender::Kafka, 500.0, 4.0, 0.0), bulk(Contender::Firn, 400.0, 1.0, 0.0)];
        assert_eq!(verdicts(trials(), 1000.0)[1], Verdict::Holds);
        assert_eq!(verdicts(trials(), 1100.0)[1], Verdict::Misses);
    }

    #[test]
    fn without_kafka_nothing_holds_and_a_failed_kafka_fails_the_run() {
        let firn = || bulk(Contender::Firn, 400.0, 1.0, 0.0);
        assert_eq!(verdicts(vec![firn()], 1000.0), [Verdict::NotJudged; 2]);
        let kafka = Trial { failure: Some("it died".into()), ..bulk(Contender::Kafka, 1.0, 9.0, 0.0) };
        assert_eq!(verdicts(vec![kafka, firn()], 1000.0), [Verdict::NotJudged, Verdict::NotJudged, Verdict::Failed]);
    }
}
