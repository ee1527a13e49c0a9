//! What TLS and sign-in cost a producer.

use super::growth::{produce, series};
use crate::Result;
use crate::report::{Measure, Row, Section};
use crate::rig::{Rig, Server, Workload};

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let mut runs = [Vec::new(), Vec::new()];
    for _ in 0..rig.effort.repetitions {
        runs[0].push(produce(rig, &Server::firn(rig, &[], None)?, Workload::BULK, "bulk, plain")?);
        runs[1].push(produce(rig, &Server::secured_firn(rig)?, Workload::BULK, "bulk, TLS and SCRAM")?);
    }
    let row = |measure: Measure| {
        let [plain, secured] = series(&runs, measure);
        Row::new(Section::Producers, format!("bulk, TLS and SCRAM: {}", measure.name), secured).beside("plain", plain)
    };
    Ok(Vec::from([Measure::CPU, Measure::BYTE_RATE].map(row)))
}
