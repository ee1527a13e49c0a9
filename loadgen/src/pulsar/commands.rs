//! What `run`, `produce` and `consume` do differently against Pulsar.

use std::num::NonZeroU64;

use indicatif::ProgressBar;

use super::{Consumer, Producer, Subscription, Topic, Until};
use crate::consume::ConsumeOptions;
use crate::consumer::DEFAULT_FETCH_BYTES;
use crate::error::require;
use crate::meter::{Clock, Tally};
use crate::pacing::Lane;
use crate::produce::ProduceOptions;
use crate::producer::{Load, Producing};
use crate::signals::Signals;
use crate::{Error, Start, Target};

/// Finds a topic to write to. The protocol has no way to ask for partitions.
pub fn prepare_topic(target: &Target, name: &str, partitions: i32) -> Result<Topic, Error> {
    let topic = Topic::find(target, name, true).map_err(Error::before_the_run)?;
    let complaint = format!(
        "Pulsar's protocol cannot give {name:?} {partitions} partitions; ask for 1, or name a topic that \
         `pulsar-admin topics create-partitioned-topic` has made"
    );
    require(topic.is_partitioned || partitions == 1, &complaint)?;
    Ok(topic)
}

pub fn produce(
    target: &Target,
    options: &ProduceOptions,
    load: Load,
    bar: impl FnOnce() -> ProgressBar,
) -> Result<Tally, Error> {
    let (topic, settings) = (prepare_topic(target, &options.topic, options.partitions)?, options.shape.into());
    let mut producer = Producer::new(&topic, &settings, Lane::ONLY).map_err(Error::before_the_run)?;
    Ok(producer.run(load, Clock::starting_now(), &Signals::default(), &bar())?.measured)
}

pub fn consume(target: &Target, options: &ConsumeOptions, bar: impl FnOnce() -> ProgressBar) -> Result<Tally, Error> {
    require(options.fetch_bytes == DEFAULT_FETCH_BYTES, "--fetch-bytes is for Kafka's protocol only")?;
    require(!matches!(options.from, Start::Offset(_)), "--from an offset is for Kafka's protocol only")?;
    let topic = Topic::find(target, &options.topic, false).map_err(Error::before_the_run)?;
    let subscription = Subscription::passing(options.from == Start::Earliest);
    let consumer = Consumer::subscribe(&topic, subscription).map_err(Error::before_the_run)?;
    let clock = Clock::starting_now();
    let until = match (options.records.map(NonZeroU64::get), options.duration) {
        (Some(records), _) => Until::Records(records),
        (None, Some(duration)) => Until::Deadline(clock.start + duration.duration()),
        (None, None) => Until::PresentEnd,
    };
    let meter = consumer.run(until, clock, &Signals::default(), &bar())?;
    // Without samples, the meter would begin at the first record and not at the request for it.
    let elapsed = match meter.measured_span {
        Some((_, last)) if options.from == Start::Earliest => last - clock.start,
        _ => meter.measured.elapsed,
    };
    Ok(Tally { elapsed, ..meter.measured })
}
