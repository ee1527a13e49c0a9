//! One reader that catches up from the disk.

use crate::Result;
use crate::report::{Limit, Row, Section, Series, figure};
use crate::rig::{Device, Loadgen, Rig, Server};

const TOPIC: &str = "local";

pub fn measure(rig: &Rig, device: &Device) -> Result<Vec<Row>> {
    let mut server = Server::firn(rig, &[], None)?;
    server.broker()?.create_topic(TOPIC, 1, &[])?;
    Loadgen::fill(rig, &server, TOPIC, rig.effort.local_mib * 1024).run()?;
    let [mut reader, mut client_cores, mut server_cores] = ["MB/s", "", ""].map(Series::new);
    for _ in 0..rig.effort.repetitions {
        // The node reads past the page cache, so a restart leaves nothing cached.
        server.restart(rig, &[])?;
        let (before, meter) = (server.metrics()?, server.meter()?);
        let report = Loadgen::new(rig, &server, "catch-up", TOPIC, &[]).run()?;
        let (spent, group) = (meter.stop()?, report.group("catch-up")?);
        server.metrics()?.confirm_source(&before, "disk", group.total_bytes)?;
        reader.push(group.mb_per_second);
        client_cores.push(report.generator.busiest_thread_share);
        server_cores.push(spent.server_seconds() / spent.wall_seconds);
    }
    let (client_cores, server_cores) = (figure(client_cores.median()), figure(server_cores.median()));
    let row = Row::new(Section::Reads, "local catch-up, not cached: throughput", reader)
        .target(Limit::AtLeast(device.read.median() / 2.0), "half")
        .beside("fio", device.read.clone())
        .note(format!("the reader's thread used {client_cores} of a core, and the node {server_cores} cores."));
    Ok(vec![row])
}
