//! How costs grow with shards and with partitions. None may grow by more than what it serves.

use crate::Result;
use crate::report::{Limit, Measure, Row, Section, Series};
use crate::rig::{Client, Rig, Run, Server, Workload, core_list};

/// The row of a cost at the larger of two sizes, which may be `factor` times that at the smaller.
pub fn compare(sizes: [&str; 2], what: &str, [smaller, larger]: [Series; 2], factor: Option<f64>) -> Row {
    let row = Row::new(Section::Growth, format!("{}: {what}", sizes[1]), larger);
    let row = match factor {
        Some(factor) => row.target(Limit::AtMost(factor * smaller.median()), format!("{factor} times")),
        None => row,
    };
    row.beside(sizes[0], smaller)
}

pub fn shards(rig: &Rig) -> Result<Vec<Row>> {
    let cores = rig.cores.get(..2).ok_or("it needs two cores")?;
    let mut rows = Vec::new();
    for (workload, rate) in [(Workload::BULK, Measure::BYTE_RATE), (Workload::SMALL, Measure::RECORD_RATE)] {
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..rig.effort.repetitions {
            for (shards, runs) in (1..).zip(&mut runs) {
                let server = Server::firn(rig, &["--cores", &core_list(&cores[..shards])], None)?;
                runs.push(produce(rig, &server, workload, &format!("{}, shards: {shards}", workload.name))?);
            }
        }
        for (measure, factor) in [(rate, None), (Measure::CPU, Some(2.0))] {
            let what = format!("{}, {}", workload.name, measure.name);
            rows.push(compare(["1 shard", "2 shards"], &what, series(&runs, measure), factor));
        }
    }
    Ok(rows)
}

/// The steady load over ten times the partitions, and a restart after it.
pub fn partitions(rig: &Rig) -> Result<Vec<Row>> {
    const SIZES: [&str; 2] = ["1,000 partitions", "10,000 partitions"];
    const MEMORY: [&str; 2] = ["--memory", "256MiB"];
    let (mut runs, mut restarts) = ([Vec::new(), Vec::new()], ["ms"; 2].map(Series::new));
    for (index, partitions) in [1000, 10_000].into_iter().enumerate() {
        // One long run in little memory, as files, flushes and syncs are the costs that grow with partitions.
        let mut server = Server::firn(rig, &MEMORY, None)?;
        runs[index].push(produce(rig, &server, Workload { partitions, stretch: 8, ..Workload::WIDE }, SIZES[index])?);
        if server.metrics()?.get("firn_segment_written_bytes_total")? == 0.0 {
            return Err("the run was too short to write any segment".into());
        }
        server.restart(rig, &MEMORY)?;
        restarts[index].push(server.start_up.as_secs_f64() * 1000.0);
    }
    // The rate of records is the same for both, so only what is kept for each partition may grow tenfold.
    let row = |(measure, factor): (Measure, f64)| compare(SIZES, measure.name, series(&runs, measure), Some(factor));
    let mut rows = Vec::from([(Measure::CPU, 2.0), (Measure::P99, 2.0), (Measure::MEMORY, 10.0)].map(row));
    rows.push(compare(SIZES, "restart", restarts, Some(10.0)));
    Ok(rows)
}

pub fn produce(rig: &Rig, server: &Server, workload: Workload, label: &str) -> Result<Run> {
    server.broker()?.create_topic(workload.name, workload.partitions, &[])?;
    let run = Run::measure(rig, server, Client::Loadgen, workload, workload.name)?;
    rig.say(format_args!("{label}: {run}"));
    Ok(run)
}

pub fn series(runs: &[Vec<Run>; 2], measure: Measure) -> [Series; 2] {
    runs.each_ref().map(|runs| Series::of(measure.unit, runs.iter().map(measure.of)))
}
