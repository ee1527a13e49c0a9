//! Which keys of a workload belong to which protocol.

use crate::Error;
use crate::error::require;
use crate::workload::{Acks, Keys, Kind, Sharing, Workload};

/// The workload as it runs against Pulsar, unless it asks for something that does not apply there.
pub fn adapt(workload: &Workload) -> Result<Workload, Error> {
    let Workload { topic, producers, .. } = workload;
    let only_kafka = |holds, key: &str| require(holds, &format!("{key} is for Kafka's protocol only"));
    only_kafka(producers.count > 0, "a workload without producers")?;
    only_kafka(topic.settings.is_empty(), "topic.settings")?;
    only_kafka(*producers.acks == Acks::All, "producers.acks other than all")?;
    for (name, kind, readers) in workload.reader_groups() {
        only_kafka(kind == Kind::Tail, &format!("readers.{name}.kind other than tail"))?;
        only_kafka(readers.fetch_bytes.is_none(), &format!("readers.{name}.fetch_bytes"))?;
        let (holds, complaint) = match readers.sharing() {
            Sharing::Exclusive => (readers.count == 1, "exclusive needs a count of 1"),
            // A broker deals a whole batch out by its first key.
            Sharing::KeyShared => (
                producers.keys != Keys::None && producers.batch_records == 1,
                "key-shared needs producers.keys, and producers.batch_records = 1",
            ),
            Sharing::Shared | Sharing::Failover => continue,
        };
        require(holds, &format!("readers.{name}.subscription = {complaint}"))?;
    }
    let mut adapted = workload.clone();
    adapted.producers.idempotent = false;
    Ok(adapted)
}

/// Refuses the keys that only a subscription has.
pub fn check_kafka_keys(workload: &Workload) -> Result<(), Error> {
    for (name, _, readers) in workload.reader_groups() {
        let keys = [
            ("subscription", readers.subscription.is_none()),
            ("permits", readers.permits.is_none()),
            ("ack_interval", readers.ack_interval.is_none()),
        ];
        for (key, is_unset) in keys {
            require(is_unset, &format!("readers.{name}.{key} needs --bootstrap pulsar://HOST:PORT"))?;
        }
    }
    Ok(())
}
