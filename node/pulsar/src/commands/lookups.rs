//! Finding topics, their partitions and their broker.

use firn_auth::{Action, Resource};
use firn_catalog::{Topic, TopicError};
use firn_front::{Charge, Purpose, Scheme};
use firn_io::yield_if_needed;
use firn_pulsar_wire::{
    Command, GetTopicsOfNamespace, GetTopicsOfNamespaceResponse, Lookup, LookupOutcome, LookupResponse,
    MetadataOutcome, PartitionedMetadata, PartitionedMetadataResponse, TopicDomain,
};

use crate::connection::Connection;
use crate::refusal::Refusal;
use crate::settings::Plain;
use crate::topics;

/// What a name takes in a list and in the reply, beyond twice its length: the suffix, the string and the field.
const NAME_OVERHEAD_BYTES: usize = 80;

impl Connection {
    pub(super) fn look_up(&self, Lookup { topic, request_id, .. }: Lookup) {
        let response = LookupResponse { request_id, authoritative: true, ..Default::default() };
        self.reply(
            match topics::parse(&self.front.engine.catalog(), (&self.peer.access(), Action::Describe), &topic) {
                Ok(_) => {
                    let address = self.peer.advertised_address(&self.front.settings.advertised);
                    // Clients ask for the first even where they go on to use the second.
                    let broker_service_url = Some(format!("{}{address}", Plain::PREFIX));
                    let broker_service_url_tls =
                        self.peer.stream.is_encrypted().then(|| format!("pulsar+ssl://{address}"));
                    let found = LookupResponse { broker_service_url, broker_service_url_tls, ..response };
                    LookupResponse { response: LookupOutcome::Connect.into(), ..found }
                }
                Err(refusal) => {
                    let (error, message) = refusal.into_fields();
                    LookupResponse { response: LookupOutcome::Failed.into(), error, message, ..response }
                }
            },
        );
    }

    pub(super) async fn describe_partitions(&self, request: PartitionedMetadata) {
        let response = PartitionedMetadataResponse { request_id: request.request_id, ..Default::default() };
        self.reply(match self.count_partitions(&request).await {
            Ok(partitions) => PartitionedMetadataResponse { partitions, ..response },
            Err(refusal) => {
                let (error, message) = refusal.into_fields();
                PartitionedMetadataResponse { response: MetadataOutcome::Failed.into(), error, message, ..response }
            }
        });
    }

    /// Zero for a topic that is not partitioned, and for one partition of a topic that is.
    async fn count_partitions(&self, request: &PartitionedMetadata) -> Result<u32, Refusal> {
        let (engine, access) = (&self.front.engine, self.peer.access());
        let path = topics::parse(&engine.catalog(), (&access, Action::Describe), &request.topic)?;
        if engine.catalog().locate(&path).is_none() {
            topics::check_creatable(&engine.catalog(), &access, &path, request.metadata_auto_creation_enabled)?;
            if let partitions @ 2.. = { engine.catalog().settings.default_partitions } {
                topics::create(engine, &path, partitions).await?;
            }
        }
        Ok(match engine.catalog().locate(&path) {
            Some((topic, None)) if topic.is_partitioned() => topic.partitions,
            _ => 0,
        })
    }

    /// Those that the user may see. The client applies its pattern itself.
    pub(super) async fn list_topics(&self, request: GetTopicsOfNamespace) -> Result<Command, Refusal> {
        let GetTopicsOfNamespace { request_id, namespace, mode, .. } = request;
        let domain = TopicDomain::try_from(mode).map_err(|_| Refusal::unknown_value("a topic domain", mode))?;
        let catalog = self.front.engine.catalog();
        if catalog.namespace(&namespace).is_none() {
            return Err(TopicError::UnknownNamespace(namespace).into());
        }
        let principal = self.peer.access().principal;
        let is_listed = |topic: &&Topic| {
            (domain == TopicDomain::All || topic.is_persistent() == (domain == TopicDomain::Persistent))
                && principal.may(Action::Describe, Resource::Topic(&topic.name))
        };
        let listed = || catalog.topics_in(&namespace).map(|topic| &**topic).filter(is_listed);
        let name_bytes = |topic: &Topic| 2 * (namespace.len() + topic.name.len()) + NAME_OVERHEAD_BYTES;
        let size_bytes = listed().map(|topic| topic.partitions as usize * name_bytes(topic)).sum();
        let _room = Charge::acquire(&self.peer, Purpose::Replies, size_bytes).await;
        let mut topics = Vec::new();
        for topic in listed() {
            let path = topic.path();
            match topic.is_partitioned() {
                true => topics.extend((0..topic.partitions).map(|index| path.partition(index).to_string())),
                false => topics.push(path.to_string()),
            }
            yield_if_needed().await;
        }
        Ok(GetTopicsOfNamespaceResponse { request_id, topics, filtered: false, topics_hash: None, changed: true }
            .into())
    }
}
