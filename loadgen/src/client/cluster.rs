//! Finds brokers and leaders, and tries again when they move.

use std::collections::BTreeMap;
use std::time::Duration;

use firn_kafka_wire::create_topics::{CreateTopicsRequest, NewTopic, NewTopicConfig};
use firn_kafka_wire::init_producer_id::InitProducerIdRequest;
use firn_kafka_wire::list_offsets::{self, ListOffsetsRequest};
use firn_kafka_wire::metadata::{MetadataRequest, MetadataRequestTopic, MetadataTopic};
use firn_kafka_wire::{ErrorCode, Request};
use firn_records::TopicId;

use super::connection::Connection;
use super::fault::Backoff;
use super::{Access, Fault, Route, Target};
use crate::Error;
use crate::error::require;

const BROKER_CHOOSES: i16 = -1;

/// A place in a partition, as the first offset after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landmark {
    Start,
    LocalStart,
    RemoteEnd,
    End,
}

/// What a broker knows an idempotent producer by.
#[derive(Clone, Copy, Debug)]
pub struct ProducerId {
    pub id: i64,
    pub epoch: i16,
}

/// One thread's view of a cluster.
pub struct Cluster {
    bootstrap: String,
    access: Access,
    timeout: Duration,
    /// To any broker, for requests that any can answer.
    control: Option<Connection>,
    list_offsets_version: Option<i16>,
    /// Addresses by broker id.
    brokers: BTreeMap<i32, String>,
    controller_id: i32,
    /// The id and partition count that each topic was last seen with.
    topics: BTreeMap<String, (TopicId, usize)>,
    /// Left by the last piece of work, for the next.
    spare_route: Option<Route>,
    /// How many connections a route has to each leader.
    clients: usize,
}

impl Cluster {
    /// Does not retry: a broker that is absent at the start is most likely a wrong address.
    pub fn connect(target: &Target) -> Result<Self, Error> {
        require(!target.is_pulsar(), "this command is for Kafka's protocol only")?;
        let (timeout, access) = (target.checked_timeout()?, target.access()?);
        let control =
            Connection::open(&target.bootstrap, &access, timeout).map_err(|fault| match fault.into_error() {
                Error::Failed(why) => {
                    Error::CannotRun(format!("{why}; --bootstrap takes the HOST:PORT of a running broker"))
                }
                refusal => refusal,
            })?;
        Ok(Self {
            bootstrap: target.bootstrap.clone(),
            access,
            timeout,
            list_offsets_version: control.version::<ListOffsetsRequest>(),
            control: Some(control),
            brokers: BTreeMap::new(),
            controller_id: -1,
            topics: BTreeMap::new(),
            spare_route: None,
            clients: 1,
        })
    }

    /// From now on, routes have a connection to each leader for each of so many clients.
    pub fn set_clients(&mut self, clients: usize) {
        if std::mem::replace(&mut self.clients, clients) != clients {
            self.spare_route = None;
        }
    }

    pub fn has_topic(&mut self, topic: &str) -> Result<bool, Error> {
        self.retry(|cluster| Ok(cluster.describe(topic)?.is_some())).map_err(Error::before_the_run)
    }

    /// A topic that exists already is left as it is: an earlier attempt may have made it.
    pub fn create_topic(&mut self, topic: &str, partitions: i32, settings: &[(&str, String)]) -> Result<(), Error> {
        let config = |(name, value): &(&str, String)| NewTopicConfig {
            name: (*name).to_owned().into(),
            value: Some(value.clone().into()),
        };
        let new_topic = NewTopic {
            name: topic.to_owned().into(),
            num_partitions: partitions,
            replication_factor: BROKER_CHOOSES,
            assignments: Vec::new(),
            configs: settings.iter().map(config).collect(),
        };
        let timeout_ms = self.timeout.as_millis() as i32;
        let request = CreateTopicsRequest { topics: vec![new_topic], timeout_ms, validate_only: false };
        let attempt = |cluster: &mut Self| {
            // Brokers that run with ZooKeeper do not pass this request on to the controller.
            cluster.describe(topic)?;
            let reply = match cluster.brokers.get(&cluster.controller_id) {
                Some(controller) => Connection::open(controller, &cluster.access, cluster.timeout)?.call(&request)?,
                None => cluster.call(&request)?,
            };
            reply.topics.iter().filter(|part| part.error_code != ErrorCode::TOPIC_ALREADY_EXISTS).try_for_each(|part| {
                Fault::check(part.error_code, part.error_message.as_deref(), format_args!("create topic {topic:?}"))
            })
        };
        self.retry(attempt).map_err(Error::before_the_run)
    }

    pub fn new_producer_id(&mut self) -> Result<ProducerId, Error> {
        self.retry(|cluster| {
            let reply = cluster.call(&InitProducerIdRequest::default())?;
            Fault::check(reply.error_code, None, "get a producer id")?;
            Ok(ProducerId { id: reply.producer_id, epoch: reply.producer_epoch })
        })
    }

    /// Whether the broker can be asked for `landmark`. An older one would take the request for a time.
    pub fn can_find(&self, landmark: Landmark) -> bool {
        let needed_version = match landmark {
            Landmark::Start | Landmark::End => 1,
            Landmark::LocalStart => 8,
            Landmark::RemoteEnd => 9,
        };
        self.list_offsets_version >= Some(needed_version)
    }

    /// Where `landmark` is in each partition.
    pub fn offsets(&mut self, topic: &str, landmark: Landmark) -> Result<Vec<u64>, Error> {
        let (timestamp, to_next_offset) = match landmark {
            Landmark::Start => (list_offsets::EARLIEST, 0),
            Landmark::LocalStart => (list_offsets::EARLIEST_LOCAL, 0),
            Landmark::RemoteEnd => (list_offsets::LATEST_TIERED, 1),
            Landmark::End => (list_offsets::LATEST, 0),
        };
        let (offsets, _) = self.drive(topic, |route| route.list_offsets(timestamp))?;
        Ok(offsets.into_iter().map(|offset| offset.saturating_add(to_next_offset).max(0) as u64).collect())
    }

    /// Waits until every leader of `topic` is connected and serves, and returns the number of partitions.
    pub fn prepare(&mut self, topic: &str) -> Result<usize, Error> {
        Ok(self.offsets(topic, Landmark::End)?.len())
    }

    /// Runs `attempt` on a route to the leaders of `topic`, and again on a new route after each transient fault.
    ///
    /// Returns also the number of those faults.
    pub fn drive<T>(
        &mut self,
        topic: &str,
        mut attempt: impl FnMut(&mut Route) -> Result<T, Fault>,
    ) -> Result<(T, u64), Error> {
        let (mut backoff, mut retries) = (Backoff::new(self.timeout), 0);
        loop {
            let outcome = self.route(topic).and_then(|mut route| {
                let outcome = attempt(&mut route);
                if route.take_progress() {
                    backoff = Backoff::new(self.timeout);
                }
                self.spare_route = outcome.is_ok().then_some(route);
                outcome
            });
            match outcome {
                Ok(value) => return Ok((value, retries)),
                Err(fault) => backoff.after(fault)?,
            }
            retries += 1;
        }
    }

    fn retry<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T, Fault>) -> Result<T, Error> {
        let mut backoff = Backoff::new(self.timeout);
        loop {
            match attempt(self) {
                Ok(value) => return Ok(value),
                Err(fault) => backoff.after(fault)?,
            }
        }
    }

    fn route(&mut self, topic: &str) -> Result<Route, Fault> {
        if let Some(route) = self.spare_route.take().filter(|route| route.is_free_for(topic)) {
            return Ok(route);
        }
        let described = self.describe(topic)?.filter(|described| !described.partitions.is_empty());
        let MetadataTopic { topic_id, mut partitions, .. } =
            described.ok_or_else(|| Fault::Transient(format!("the broker knows no topic {topic:?}")))?;
        let before = self.topics.insert(topic.to_owned(), (topic_id, partitions.len()));
        if before.is_some_and(|(id, partition_count)| id != topic_id || partition_count > partitions.len()) {
            return Err(Error::Failed(format!("topic {topic:?} was replaced during the run")).into());
        }
        partitions.sort_unstable_by_key(|partition| partition.partition_index);
        let mut leaders = Vec::new();
        for (index, partition) in partitions.iter().enumerate() {
            let leaderless = || Fault::Transient(format!("partition {index} of {topic:?} has no leader"));
            leaders.push(self.brokers.get(&partition.leader_id).ok_or_else(leaderless)?.as_str());
        }
        Route::open(topic, topic_id, &leaders, self.clients, &self.access, self.timeout)
    }

    /// Fresh metadata of `topic`, if it exists. Refreshes the list of brokers too.
    fn describe(&mut self, topic: &str) -> Result<Option<MetadataTopic>, Fault> {
        let topics = Some(vec![MetadataRequestTopic { name: Some(topic.to_owned().into()), ..Default::default() }]);
        let reply = self.call(&MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() })?;
        let address = |host: &str, port| match host.contains(':') && !host.starts_with('[') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        };
        self.brokers = reply.brokers.iter().map(|each| (each.node_id, address(&each.host, each.port))).collect();
        self.controller_id = reply.controller_id;
        let described = reply.topics.into_iter().find(|part| part.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        let code = described.as_ref().map_or(reply.error_code, |described| described.error_code);
        Fault::check(code, None, format_args!("look up topic {topic:?}"))?;
        Ok(described)
    }

    /// Asks whichever broker can be reached.
    fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, Fault> {
        let mut control = match self.control.take() {
            Some(control) => control,
            None => {
                let open = |address| Connection::open(address, &self.access, self.timeout);
                let others = self.brokers.values().filter(|address| **address != self.bootstrap);
                others.fold(open(&self.bootstrap), |opened, address| opened.or_else(|_| open(address)))?
            }
        };
        let reply = control.call(request)?;
        self.control = Some(control);
        Ok(reply)
    }
}
