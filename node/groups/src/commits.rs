//! Requests about offsets. The partitions that they name must be in the coordinator's catalog.

use firn_records::PartitionId;

use crate::classic::CONSUMER_TYPE;
use crate::context::{Caller, Context};
use crate::coordinator::Coordinator;
use crate::error::GroupError;
use crate::group::Protocol;
use crate::offsets::{Committed, Offsets, offset_bytes};
use crate::requests::check_id;

#[derive(Clone, Copy, Debug)]
pub struct Commit<'a> {
    pub partition: PartitionId,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: &'a str,
    /// `None` for the node's own.
    pub retention_ms: Option<i64>,
}

type Outcomes = Result<Vec<Result<(), GroupError>>, GroupError>;

impl Coordinator {
    /// `carries_epoch` says that the request is of a kind that members of a KIP-848 group may use.
    pub fn commit(&mut self, id: &str, caller: Caller, carries_epoch: bool, commits: &[Commit]) -> Outcomes {
        if self.context.is_disk_full {
            return Err(GroupError::DiskFull);
        }
        if caller.epoch >= 0 && self.group(id).is_none() {
            return Err(if carries_epoch { GroupError::UnknownGroup } else { GroupError::IllegalGeneration });
        }
        self.change_or_create(id, |group, context| {
            match &mut group.protocol {
                Protocol::Classic(classic) => classic.admit_commit(caller, context)?,
                Protocol::Consumer(consumer) => {
                    consumer.admit_commit(caller, carries_epoch, commits.iter().map(|commit| commit.partition))?;
                }
            }
            Ok(commits.iter().map(|commit| store(id, &mut group.offsets, commit, context)).collect())
        })
    }

    /// `None` if there is no such group.
    pub fn offsets(&self, id: &str, member_id: Option<&str>, epoch: i32) -> Result<Option<&Offsets>, GroupError> {
        let Some(group) = self.group(id) else { return Ok(None) };
        if let Protocol::Consumer(consumer) = &group.protocol {
            consumer.admit_fetch(member_id, epoch)?;
        }
        Ok(Some(&group.offsets))
    }

    pub fn delete_offsets(&mut self, id: &str, partitions: &[PartitionId]) -> Outcomes {
        check_id(id)?;
        let outcomes = self.change(id, |group, context| {
            if !group.is_empty() && group.protocol_type() != CONSUMER_TYPE {
                return Err(GroupError::NotEmpty);
            }
            let subscribed = group.protocol.subscribed(context);
            let delete = |partition: &PartitionId| {
                let name = context.catalog.topic_by_id(partition.topic).map_or("", |topic| &topic.name);
                if subscribed.as_ref().is_none_or(|topics| topics.contains(name)) {
                    return Err(GroupError::Subscribed);
                }
                group.offsets.remove(*partition);
                Ok(())
            };
            Ok(partitions.iter().map(delete).collect())
        });
        outcomes.unwrap_or(Err(GroupError::UnknownGroup))
    }
}

fn store(id: &str, offsets: &mut Offsets, commit: &Commit, context: &mut Context) -> Result<(), GroupError> {
    let Commit { partition, offset, leader_epoch, metadata, retention_ms } = *commit;
    // Kafka counts a Java string's characters, whatever the setting's name says.
    if metadata.encode_utf16().count() as u64 > context.settings.max_metadata_bytes.bytes() {
        return Err(GroupError::MetadataTooLarge);
    }
    let old_bytes = offsets.get(partition).map(|old| offset_bytes(id.len(), &old.metadata));
    context.claim_offset(old_bytes, offset_bytes(id.len(), metadata))?;
    let commit_ms = context.wall_ms;
    let expire_ms = retention_ms.map(|retention_ms| commit_ms.saturating_add(retention_ms));
    offsets.set(partition, Committed { offset, leader_epoch, metadata: metadata.to_owned(), commit_ms, expire_ms });
    context.metrics.commits.increment();
    Ok(())
}
