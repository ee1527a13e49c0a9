use firn_auth::{Action, Principal, Resource};
use firn_catalog::Catalog;
use firn_groups::{Consumer, Coordinator, Partitions, Protocol};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::consumer_group_describe::{
    Assignment, ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DescribedGroup, Member, TopicPartitions,
};
use firn_records::PartitionId;

use super::by_topic;
use super::describe_groups::{Asked, explain, measure, route};
use crate::apis::Api;
use crate::call::Call;
use crate::close::Close;

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

impl Api for ConsumerGroupDescribeRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<ConsumerGroupDescribeResponse>, Close> {
        let asked = route(call, self.group_ids, self.include_authorized_operations);
        let read = move |coordinator: &mut Coordinator,
                         &Asked { ref id, denial, authorized_operations, ref principal }: &Asked| {
            let blank = DescribedGroup { group_id: id.clone(), ..Default::default() };
            if let Some(error_code) = denial {
                return DescribedGroup { error_code, ..blank };
            }
            let message = match coordinator.group(id).map(|group| &group.protocol) {
                _ if id.is_empty() => return DescribedGroup { error_code: ErrorCode::INVALID_GROUP_ID, ..blank },
                Some(Protocol::Consumer(consumer)) => {
                    return describe(
                        consumer,
                        coordinator.catalog(),
                        principal,
                        DescribedGroup { authorized_operations, ..blank },
                    );
                }
                Some(_) => explain(id, "is not a consumer group"),
                None => explain(id, "not found"),
            };
            DescribedGroup { error_code: ErrorCode::GROUP_ID_NOT_FOUND, error_message: Some(message), ..blank }
        };
        let groups = call.read_groups(asked, |it, asked| measure(it, asked), read).await?;
        Ok(Some(ConsumerGroupDescribeResponse { groups, ..Default::default() }))
    }
}

/// Topics that the user may not see are left out, as a pattern can assign any.
fn describe(consumer: &Consumer, catalog: &Catalog, principal: &Principal, blank: DescribedGroup) -> DescribedGroup {
    let is_seen = |name: &str| principal.may(Action::Describe, Resource::Topic(name));
    let seen = |mut assignment: Assignment| {
        assignment.topic_partitions.retain(|topic| is_seen(&topic.topic_name));
        assignment
    };
    let members = consumer.members.iter().map(|(id, member)| Member {
        member_id: id.as_str().into(),
        instance_id: member.profile.instance_id.as_deref().map(Into::into),
        rack_id: member.profile.rack.as_deref().map(Into::into),
        member_epoch: member.epoch,
        client_id: member.profile.client.id.as_str().into(),
        client_host: member.profile.client.host.as_str().into(),
        subscribed_topic_names: member
            .profile
            .topics
            .iter()
            .filter(|name| is_seen(name))
            .map(|name| name.as_str().into())
            .collect(),
        subscribed_topic_regex: Some(member.profile.pattern.as_deref().unwrap_or_default().into()),
        assignment: seen(assignment(member.holdings().copied().collect::<Partitions>().into_iter(), catalog)),
        target_assignment: seen(assignment(member.target.iter().copied(), catalog)),
        member_type: if member.profile.guest.is_some() { CLASSIC_MEMBER } else { CONSUMER_MEMBER },
    });
    DescribedGroup {
        group_state: consumer.state().into(),
        group_epoch: consumer.epoch,
        assignment_epoch: consumer.epoch,
        assignor_name: consumer.assignor().into(),
        members: members.collect(),
        ..blank
    }
}

fn assignment(partitions: impl Iterator<Item = PartitionId>, catalog: &Catalog) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(topic_id, partitions)| {
        Some(TopicPartitions { topic_id, topic_name: catalog.topic_by_id(topic_id)?.name.as_str().into(), partitions })
    });
    Assignment { topic_partitions: topics.collect() }
}
