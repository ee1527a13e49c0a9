//! Topics, partitions and segments as the terminal shows them.

use firn_admin::messages::{Partition, Segment, Tier, Topic};
use firn_loadgen::Table;

use crate::report::{counted, size, table};

pub fn summary(topic: &Topic) -> String {
    let tiered = if topic.tiered { "tiered" } else { "not tiered" };
    format!("{}: {}, {tiered}, id {}", topic.name, counted(topic.partitions.into(), "partition"), topic.id)
}

pub fn topics(topics: &[Topic]) -> Table {
    let row = |topic: &Topic| {
        [topic.name.clone(), if topic.tiered { "yes" } else { "no" }.to_owned(), topic.partitions.to_string()]
    };
    table(["topic", "tiered", "partitions"], 2, topics.iter().map(row))
}

pub fn description(topic: &Topic, offsets: &[Partition]) -> String {
    let settings = topic.settings.iter().map(|(key, value)| [key.clone(), value.clone()]);
    let settings = table(["setting", "value"], 2, settings);
    let settings = if topic.settings.is_empty() { String::new() } else { format!("{settings}\n") };
    format!("{}\n\n{settings}{}", summary(topic), partitions(offsets))
}

pub fn partitions(partitions: &[Partition]) -> Table {
    let row = |it: &Partition| {
        [
            it.partition.to_string(),
            it.earliest.to_string(),
            it.earliest_local.to_string(),
            it.latest_tiered.map_or("-".to_owned(), |offset| offset.to_string()),
            it.latest.to_string(),
            size(it.local_bytes),
            size(it.remote_bytes),
        ]
    };
    let headings = ["partition", "earliest", "earliest-local", "latest-tiered", "latest", "local size", "remote size"];
    table(headings, 0, partitions.iter().map(row))
}

pub fn segments(segments: &[Segment]) -> Table {
    let row = |it: &Segment| {
        let tier = match it.tier {
            Tier::Local => "local",
            Tier::Both => "both",
            Tier::Remote => "remote",
        };
        [
            it.partition.to_string(),
            it.number.to_string(),
            it.first_offset.to_string(),
            it.last_offset.to_string(),
            size(it.size_bytes),
            tier.to_owned(),
            if it.sealed { "sealed" } else { "open" }.to_owned(),
        ]
    };
    table(["partition", "segment", "first offset", "last offset", "size", "tier", "state"], 0, segments.iter().map(row))
}
