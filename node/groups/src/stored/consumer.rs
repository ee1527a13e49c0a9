//! The record of one member of a KIP-848 group.

use firn_records::{PartitionId, TopicId};

use super::{StoredOffers, load_offers, store_offers};
use crate::consumer::{Assignor, ConsumerMember, Guest, Holdings, Profile};
use crate::context::{Client, Context};

/// Topic id, index, and the epoch since which it is held.
type StoredHoldings = Vec<([u8; 16], u32, i32)>;

/// With its session time-out.
type StoredGuest = (i32, StoredOffers);

#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(super) struct StoredMember {
    instance_id: Option<String>,
    rack: Option<String>,
    client_id: String,
    client_host: String,
    topics: Vec<String>,
    pattern: Option<String>,
    guest: Option<StoredGuest>,
    assignor: Option<String>,
    rebalance_ms: i32,
    epoch: i32,
    previous_epoch: i32,
    assigned: StoredHoldings,
    revoking: StoredHoldings,
    target: Vec<([u8; 16], u32)>,
}

pub(super) fn store(member: &ConsumerMember) -> StoredMember {
    let Profile { instance_id, rack, client, topics, pattern, guest, assignor, rebalance_ms } = member.profile.clone();
    let holdings = |held: &Holdings| held.iter().map(|(id, since)| (id.topic.0, id.index, *since)).collect();
    StoredMember {
        instance_id,
        rack,
        client_id: client.id,
        client_host: client.host,
        topics: topics.into_iter().collect(),
        pattern,
        guest: guest.map(|it| (it.session_ms, store_offers(&it.offers))),
        assignor: assignor.map(|assignor| assignor.name().to_owned()),
        rebalance_ms,
        epoch: member.epoch,
        previous_epoch: member.previous_epoch,
        assigned: holdings(&member.assigned),
        revoking: holdings(&member.revoking),
        target: member.target.iter().map(|id| (id.topic.0, id.index)).collect(),
    }
}

pub(super) fn load(stored: StoredMember, context: &Context) -> ConsumerMember {
    let partition = |topic, index| PartitionId { topic: TopicId(topic), index };
    let holdings =
        |held: StoredHoldings| held.into_iter().map(|(topic, index, since)| (partition(topic, index), since)).collect();
    let guest = stored.guest.map(|(session_ms, offers)| Guest { session_ms, offers: load_offers(offers) });
    let session_ms = guest.as_ref().map_or(context.settings.consumer_session.0 as i32, |guest| guest.session_ms);
    ConsumerMember {
        profile: Profile {
            guest,
            instance_id: stored.instance_id,
            rack: stored.rack,
            client: Client { id: stored.client_id, host: stored.client_host },
            topics: stored.topics.into_iter().collect(),
            pattern: stored.pattern,
            assignor: stored.assignor.as_deref().and_then(Assignor::named),
            rebalance_ms: stored.rebalance_ms,
        },
        epoch: stored.epoch,
        previous_epoch: stored.previous_epoch,
        expires: context.after(session_ms),
        follow_by: None,
        revoke_by: (!stored.revoking.is_empty()).then(|| context.after(stored.rebalance_ms)),
        assigned: holdings(stored.assigned),
        revoking: holdings(stored.revoking),
        target: stored.target.into_iter().map(|(topic, index)| partition(topic, index)).collect(),
    }
}
