//! A classic group's record. It is written when the group changes phase.

use super::{Failure, StoredOffers, load_offers, store_offers};
use crate::classic::{Classic, ClassicMember, Phase};
use crate::context::{Client, Context};

/// A phase is stored as its place here.
const PHASES: [Phase; 4] = [Phase::Empty, Phase::Joining, Phase::Syncing, Phase::Stable];

#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(super) struct StoredGroup {
    generation: i32,
    phase: u8,
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<String>,
    members: Vec<StoredMember>,
}

#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct StoredMember {
    id: String,
    instance_id: Option<String>,
    client_id: String,
    client_host: String,
    session_ms: i32,
    rebalance_ms: i32,
    offers: StoredOffers,
    assignment: Vec<u8>,
}

pub(super) fn store(group: &Classic) -> StoredGroup {
    // A new member may not know its id, and after a restart the others would wait for it in vain.
    let members = group.members.iter().filter(|(_, member)| !member.is_new).map(|(id, member)| StoredMember {
        id: id.clone(),
        instance_id: member.instance_id.clone(),
        client_id: member.client.id.clone(),
        client_host: member.client.host.clone(),
        session_ms: member.session_ms,
        rebalance_ms: member.rebalance_ms,
        offers: store_offers(&member.offers),
        assignment: member.assignment.to_vec(),
    });
    StoredGroup {
        generation: group.generation,
        phase: PHASES.iter().position(|phase| *phase == group.phase).expect("every phase is listed") as u8,
        protocol_type: group.protocol_type.clone(),
        protocol: group.protocol.clone(),
        leader: group.leader.clone(),
        members: members.collect(),
    }
}

pub(super) fn load(stored: StoredGroup, context: &Context) -> Result<Classic, Failure> {
    let StoredGroup { generation, phase, protocol_type, protocol, leader, members } = stored;
    let phase = *PHASES.get(usize::from(phase)).ok_or("its phase is not known")?;
    let mut group = Classic { generation, protocol_type, ..Default::default() };
    for stored in members {
        group.instances.insert(stored.instance_id.as_deref(), &stored.id);
        let member = ClassicMember {
            instance_id: stored.instance_id,
            client: Client { id: stored.client_id, host: stored.client_host },
            assignment: stored.assignment.into(),
            offers: load_offers(stored.offers),
            session_ms: stored.session_ms,
            rebalance_ms: stored.rebalance_ms,
            owes_sync: phase == Phase::Syncing,
            expires: context.after(stored.session_ms),
            ..Default::default()
        };
        group.members.insert(stored.id, member);
    }
    if !group.members.is_empty() {
        (group.phase, group.protocol) = (phase, protocol);
        group.leader = leader.filter(|leader| group.members.contains_key(leader));
        group.deadline = (phase != Phase::Stable).then(|| group.rebalance_deadline(context));
    }
    Ok(group)
}
