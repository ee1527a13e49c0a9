//! The clients of Pulsar's protocol, which a `pulsar://` or `pulsar+ssl://` address selects.
//!
//! They keep to the same schedules, records and meters as Kafka's. They do not reconnect: whether a repeated send is
//! stored twice is the broker's setting, so a lost connection ends the run.

mod check;
mod commands;
mod connection;
mod consumer;
mod deliveries;
mod producer;
mod topic;

pub use self::check::{adapt, check_kafka_keys};
pub use self::commands::{consume, prepare_topic, produce};
pub use self::consumer::{Consumer, Subscription, Until};
pub use self::producer::Producer;
pub use self::topic::Topic;

pub const SCHEME: &str = "pulsar://";
pub const TLS_SCHEME: &str = "pulsar+ssl://";
