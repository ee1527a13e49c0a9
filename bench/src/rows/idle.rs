//! What a node costs while nobody uses it.

use std::time::Duration;

use crate::Result;
use crate::report::{Limit, Row, Section, Series, figure};
use crate::rig::{Rig, Server, Workload, wait};

/// For the work that follows a start or an append.
const SETTLING: Duration = Duration::from_millis(1500);
/// A whole number of the node's rounds of upkeep.
const WINDOW: Duration = Duration::from_secs(2);

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let server = Server::firn(rig, &[], None)?;
    let mut rows = vec![watch(rig, &server, "idle: CPU")?];
    let (mut broker, partitions) = (server.broker()?, Workload::WIDE.partitions);
    broker.create_topic("idle", partitions, &[])?;
    broker.append("idle", partitions)?;
    rows.push(watch(rig, &server, &format!("idle, {} partitions: CPU", figure(partitions.into())))?);
    Ok(rows)
}

fn watch(rig: &Rig, server: &Server, name: &str) -> Result<Row> {
    rustix::fs::sync();
    wait::pause(SETTLING)?;
    let [mut all, mut kernel] = ["% of a core"; 2].map(Series::new);
    for _ in 0..rig.effort.repetitions {
        let meter = server.meter()?;
        wait::pause(WINDOW)?;
        let spent = meter.stop()?;
        all.push(100.0 * spent.server_seconds() / spent.wall_seconds);
        kernel.push(100.0 * spent.kernel_seconds / spent.wall_seconds);
    }
    let note = format!("the machine's kernel threads account for {kernel}.");
    Ok(Row::new(Section::Footprint, name, all).target(Limit::Under(1.0), "").note(note))
}
