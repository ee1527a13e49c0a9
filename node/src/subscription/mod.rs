//! `firn subscription`: works on a running node's subscriptions, through Pulsar's routes on its admin port.

mod tables;

use firn_admin::stats::{MessageId, SubscriptionStats, TopicStats};
use firn_admin::{Client, path_segment};
use firn_catalog::{TopicError, TopicPath};
use firn_settings::Millis;
use serde_json::{Value, json};

use crate::admin_flags::AdminFlags;
use crate::failure::Failure;

#[derive(clap::Args)]
pub struct SubscriptionFlags {
    #[command(flatten)]
    admin: AdminFlags,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List a topic's subscriptions, with their backlogs
    List(Topic),
    /// Show a subscription's backlog and its consumers
    #[command(visible_alias = "describe")]
    Stats(Subscription),
    /// Move a subscription, so that all before a place is acknowledged and nothing after it
    #[command(group = clap::ArgGroup::new("place").required(true))]
    Reset {
        #[command(flatten)]
        subscription: Subscription,
        /// earliest, latest, or a message's id as LEDGER:ENTRY
        #[arg(long, value_name = "PLACE", value_parser = message_id, group = "place")]
        to: Option<MessageId>,
        /// The first message that was published at most this long ago
        #[arg(long, value_name = "TIME", group = "place")]
        ago: Option<Millis>,
    },
    /// Delete a subscription, with its acknowledgements
    Delete {
        #[command(flatten)]
        subscription: Subscription,
        /// Disconnect its consumers, if it has any
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
struct Topic {
    /// The topic, by Kafka's name for it or Pulsar's
    #[arg(value_name = "TOPIC", value_parser = topic_path)]
    path: TopicPath,
}

#[derive(clap::Args)]
struct Subscription {
    #[command(flatten)]
    topic: Topic,
    /// The subscription's name
    #[arg(value_name = "SUBSCRIPTION", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
}

impl Topic {
    fn route(&self, rest: &str) -> String {
        let TopicPath { is_persistent, tenant, namespace, local } = &self.path;
        let domain = if *is_persistent { "persistent" } else { "non-persistent" };
        format!("/admin/v2/{domain}/{tenant}/{namespace}/{}/{rest}", path_segment(local))
    }

    /// Summed over its partitions.
    fn stats(&self, client: &Client) -> Result<TopicStats, Failure> {
        let is_partitioned = client.get::<Value>(&self.route("partitions"))?["partitions"] != 0;
        Ok(client.get(&self.route(if is_partitioned { "partitioned-stats?perPartition=false" } else { "stats" }))?)
    }
}

impl Subscription {
    /// The node decodes the name twice, as Pulsar does.
    fn route(&self, rest: &str) -> String {
        self.topic.route(&format!("subscription/{}{rest}", path_segment(&path_segment(&self.name))))
    }

    fn stats(&self, client: &Client) -> Result<SubscriptionStats, Failure> {
        let missing = || Failure::failed(format!("{} has no subscription {:?}", self.topic.path, self.name));
        self.topic.stats(client)?.subscriptions.remove(&self.name).ok_or_else(missing)
    }
}

fn topic_path(text: &str) -> Result<TopicPath, TopicError> {
    TopicPath::parse(text).map(|path| if text.contains('/') { path } else { TopicPath::of(text) })
}

fn message_id(text: &str) -> Result<MessageId, &'static str> {
    let number = |text: &str| text.parse().ok().filter(|number| *number >= 0);
    let id = match text {
        "earliest" => Some(MessageId::EARLIEST),
        "latest" => Some(MessageId::LATEST),
        _ => text.split_once(':').and_then(|(ledger, entry)| Some(MessageId::new(number(ledger)?, number(entry)?))),
    };
    id.ok_or("expected earliest, latest or LEDGER:ENTRY")
}

pub fn subscription(flags: SubscriptionFlags) -> Result<(), Failure> {
    let client = flags.admin.connect()?;
    let described = |subscription: &Subscription| {
        let stats = subscription.stats(&client)?;
        Ok::<_, Failure>((tables::description(&subscription.name, &stats), json!(stats)))
    };
    let (text, json) = match flags.action {
        Action::List(topic) => {
            let subscriptions = topic.stats(&client)?.subscriptions;
            (tables::subscriptions(&subscriptions).to_string(), json!(subscriptions))
        }
        Action::Stats(subscription) => described(&subscription)?,
        Action::Reset { subscription, to, ago } => {
            let time = ago.map(|ago| format!("/{}", firn_io::wall_ms().saturating_sub(ago.0).max(0)));
            client.post::<()>(&subscription.route(&format!("/resetcursor{}", time.unwrap_or_default())), &to)?;
            described(&subscription)?
        }
        Action::Delete { subscription, force } => {
            client.delete::<()>(&subscription.route(&format!("?force={force}")))?;
            let (name, topic) = (subscription.name, subscription.topic.path.to_string());
            (format!("Deleted {name:?} of {topic}\n"), json!({"topic": topic, "subscription": name}))
        }
    };
    flags.admin.print(&text, json)
}
