//! What is measured, and against which targets.

mod busy_check;
mod cold;
mod crowd;
mod deep_check;
mod encrypted;
mod growth;
mod idle;
mod local;
mod segments;
mod side_by_side;
mod soak;
mod stalls;
mod subscriptions;
mod targets;
mod tls;

use self::cold::ColdLog;
use crate::Result;
use crate::options::{Part, name_of};
use crate::report::{Results, Row, Section};
use crate::rig::{Device, Rig, wait};

/// Measures the parts that were asked for. One that fails becomes a row that says so, and the rest go on.
pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let wants = |part| rig.options.wants(part);
    results.effort = Some(rig.effort);
    if wants(Part::Bulk) || wants(Part::Local) {
        results.fio = Some(Device::measure(rig)?);
    }
    let outcome = side_by_side::measure(rig, results);
    let judged = targets::judge(results);
    results.rows.extend(judged);
    add(rig, results, Section::Producers, "side by side", outcome.map(|()| Vec::new()));
    if wait::signal().is_none() {
        let outcome = subscriptions::measure(rig, &mut results.trials);
        let judged = subscriptions::judge(results);
        results.rows.extend(judged);
        add(rig, results, Section::Subscriptions, "beside Pulsar", outcome.map(|()| Vec::new()));
    }

    let device = results.fio.clone();
    let mut take = |section, part, measure: &mut dyn FnMut() -> Result<Vec<Row>>| {
        if wants(part) && wait::signal().is_none() {
            rig.say(name_of(part));
            add(rig, results, section, &name_of(part), measure());
        }
    };
    let mut cold_log = None;
    take(Section::Reads, Part::Cold, &mut || ColdLog::once(&mut cold_log, rig)?.sequential(rig));
    take(Section::Reads, Part::FirstRecord, &mut || ColdLog::once(&mut cold_log, rig)?.first_record(rig));
    take(Section::Reads, Part::Encrypted, &mut || encrypted::measure(rig, ColdLog::once(&mut cold_log, rig)?));
    take(Section::Reads, Part::Stalls, &mut || stalls::measure(rig, ColdLog::once(&mut cold_log, rig)?));
    take(Section::Reads, Part::Crowd, &mut || crowd::measure(rig, ColdLog::once(&mut cold_log, rig)?));
    take(Section::Checks, Part::DeepCheck, &mut || deep_check::measure(rig, ColdLog::once(&mut cold_log, rig)?));
    // Last, as it moves the bucket aside for good.
    take(Section::Reads, Part::Isolation, &mut || ColdLog::once(&mut cold_log, rig)?.isolation(rig));
    drop(cold_log);
    if let Some(device) = &device {
        take(Section::Reads, Part::Local, &mut || local::measure(rig, device));
    }
    take(Section::Producers, Part::Tls, &mut || tls::measure(rig));
    take(Section::Footprint, Part::Idle, &mut || idle::measure(rig));
    take(Section::Growth, Part::Shards, &mut || growth::shards(rig));
    take(Section::Growth, Part::Partitions, &mut || growth::partitions(rig));
    take(Section::Growth, Part::Segments, &mut || segments::measure(rig));
    take(Section::Checks, Part::BusyCheck, &mut || busy_check::measure(rig));
    take(Section::Soak, Part::Soak, &mut || soak::measure(rig));
    (results.seconds, results.is_interrupted) = (rig.started.elapsed().as_secs(), wait::signal().is_some());
    Ok(())
}

fn add(rig: &Rig, results: &mut Results, section: Section, name: &str, outcome: Result<Vec<Row>>) {
    results.rows.extend(outcome.unwrap_or_else(|error| {
        rig.say(format_args!("{name} failed: {error}"));
        vec![Row::failed(section, name, error)]
    }));
}
