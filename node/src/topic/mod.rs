//! `firn topic`: works on a running node's topics, through its admin port.

mod tables;

use std::time::{Duration, Instant};

use firn_admin::messages::{NewTopic, Offload, Partition, Segment, TOPICS, Topic, TopicChange};
use firn_admin::{Client, ClientError};
use firn_settings::Millis;
use serde_json::json;

use crate::admin_flags::AdminFlags;
use crate::failure::Failure;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct TopicFlags {
    #[command(flatten)]
    admin: AdminFlags,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a topic
    Create {
        #[command(flatten)]
        topic: Name,
        /// How many partitions it has [default: num.partitions]
        #[arg(long, value_name = "COUNT")]
        partitions: Option<u32>,
        /// One of its settings; may be repeated
        #[arg(long, visible_alias = "config", value_name = "KEY=VALUE", value_parser = pair)]
        set: Vec<(String, String)>,
    },
    /// List the topics
    List,
    /// Show a topic's settings, and each partition's earliest, earliest-local, latest-tiered and latest offsets
    Describe(Name),
    /// Change a topic's settings, or add partitions
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Alter {
        #[command(flatten)]
        topic: Name,
        /// A higher count of partitions
        #[arg(long, value_name = "COUNT", group = "change")]
        partitions: Option<u32>,
        /// Give it a setting; may be repeated
        #[arg(long, visible_alias = "config", value_name = "KEY=VALUE", value_parser = pair, group = "change")]
        set: Vec<(String, String)>,
        /// Take a setting back to the node's default; may be repeated
        #[arg(long, value_name = "KEY", group = "change")]
        unset: Vec<String>,
    },
    /// Delete a topic, with its records in both tiers
    Delete(Name),
    /// Show each segment's offsets, size and tier
    Segments {
        #[command(flatten)]
        topic: Name,
        /// Only those of this partition
        #[arg(long, value_name = "INDEX")]
        partition: Option<u32>,
    },
    /// Seal a tiered topic's open segments, and wait until all its records are in the bucket
    Offload {
        #[command(flatten)]
        topic: Name,
        /// How long to wait; the offload goes on afterwards
        #[arg(long, value_name = "TIME", default_value = "10m")]
        timeout: Millis,
    },
}

#[derive(clap::Args)]
struct Name {
    /// The topic's name
    #[arg(value_parser = |name: &str| firn_catalog::check_topic_name(name).map(|()| name.to_owned()))]
    name: String,
}

impl Name {
    /// A valid name needs no escaping.
    fn path(&self, rest: &str) -> String {
        format!("{TOPICS}/{}{rest}", self.name)
    }
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

pub fn topic(flags: TopicFlags) -> Result<(), Failure> {
    let client = flags.admin.connect()?;
    let changed = |verb: &str, topic: Topic| (format!("{verb} {}\n", tables::summary(&topic)), json!(topic));
    let (text, json) = match flags.action {
        Action::Create { topic: Name { name }, partitions, set } => changed(
            "Created",
            client.post(TOPICS, &NewTopic { name, partitions, settings: set.into_iter().collect() })?,
        ),
        Action::Alter { topic, partitions, set, unset } => {
            if let Some((key, _)) = set.iter().find(|(key, _)| unset.contains(key)) {
                return Err(Failure::cannot_run(format!("{key} is given to both --set and --unset")));
            }
            let set = set.into_iter().map(|(key, value)| (key, Some(value)));
            let settings = set.chain(unset.into_iter().map(|key| (key, None))).collect();
            changed("Changed", client.patch(&topic.path(""), &TopicChange { partitions, settings })?)
        }
        Action::Delete(topic) => changed("Deleted", client.delete(&topic.path(""))?),
        Action::List => {
            let topics: Vec<Topic> = client.get_all(TOPICS)?;
            (tables::topics(&topics).to_string(), json!(topics))
        }
        Action::Describe(name) => {
            let (topic, partitions): (Topic, _) = (client.get(&name.path(""))?, partitions(&client, &name)?);
            let mut json = json!(topic);
            json["offsets"] = json!(partitions);
            (tables::description(&topic, &partitions), json)
        }
        Action::Segments { topic, partition } => {
            let segments = segments(&client, &topic, partition)?;
            (tables::segments(&segments).to_string(), json!(segments))
        }
        Action::Offload { topic, timeout } => {
            let partitions = offload(&client, &topic, timeout)?;
            (tables::partitions(&partitions).to_string(), json!(partitions))
        }
    };
    flags.admin.print(&text, json)
}

fn partitions(client: &Client, topic: &Name) -> Result<Vec<Partition>, ClientError> {
    client.get_all(&topic.path("/partitions"))
}

fn segments(client: &Client, topic: &Name, only: Option<u32>) -> Result<Vec<Segment>, ClientError> {
    let count = client.get::<Topic>(&topic.path(""))?.partitions;
    let mut segments = Vec::new();
    for index in only.map_or(0..=count.saturating_sub(1), |index| index..=index) {
        segments.extend(client.get_all(&topic.path(&format!("/partitions/{index}/segments")))?);
    }
    Ok(segments)
}

fn offload(client: &Client, topic: &Name, timeout: Millis) -> Result<Vec<Partition>, Failure> {
    let (Offload { ends }, started) = (client.post(&topic.path("/offload"), &json!({}))?, Instant::now());
    loop {
        let partitions = partitions(client, topic)?;
        let reached =
            |partition: &Partition| partition.latest_tiered.map_or(0, |last| last + 1).max(partition.earliest);
        let Some((behind, end)) = partitions.iter().zip(&ends).find(|(partition, end)| reached(partition) < **end)
        else {
            return Ok(partitions);
        };
        if started.elapsed() >= timeout.duration() {
            return Err(Failure::failed(format!(
                "after {timeout} the bucket has partition {} up to offset {} of {end}; the offload goes on, and the \
                 node's log says if it is failing",
                behind.partition,
                reached(behind),
            )));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
