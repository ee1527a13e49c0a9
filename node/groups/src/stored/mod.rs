//! Groups as keyed records.
//!
//! ```text
//! 'g' | group id                                   the group; a classic one with all its members
//! 'm' | length of group id u32 | group id | member id    a member of a KIP-848 group
//! 'o' | topic id [16] | partition u32 | group id         an offset
//! ```
//! Integers are big-endian. A crash may keep only the first of a change's writes, so their order matters.

mod clamp;
mod classic;
mod consumer;
mod unread;

use std::collections::BTreeMap;
use std::error::Error;

use bytes::Bytes;
use firn_catalog::{SLOTS, groups_table};
use firn_engine::{Records, Table};
use firn_format::{Format, Tag};
use firn_records::{PartitionId, TopicId};

pub use self::clamp::clamp_offsets;
pub use self::unread::yet_to_read;
use crate::classic::Offer;
use crate::consumer::Consumer;
use crate::context::Context;
use crate::group::{Group, Protocol};
use crate::offsets::Committed;

const MAIN: Tag = Tag(1);
const CLASSIC: Tag = Tag(2);
const CONSUMER: Tag = Tag(3);
const GROUP: Format = Format { name: "group", magic: *b"FIRNGRUP", version: 1, tags: &[MAIN, CLASSIC, CONSUMER] };
const MEMBER: Format = Format { name: "group member", magic: *b"FIRNMEMB", version: 1, tags: &[MAIN] };
const OFFSET: Format = Format { name: "committed offset", magic: *b"FIRNOFFS", version: 1, tags: &[MAIN] };

const SHORT: &str = "its key is cut short";

type Failure = Box<dyn Error>;
/// The offset, its leader epoch and metadata, and when it was committed and expires.
type OffsetFields = (i64, i32, String, i64, Option<i64>);
/// Each protocol with its metadata.
type StoredOffers = Vec<(String, Vec<u8>)>;

pub(crate) struct Write {
    pub table: Table,
    pub key: Bytes,
    pub value: Option<Bytes>,
}

/// The hash is part of the format.
pub(crate) fn table_of(id: &str) -> Table {
    groups_table((firn_checksum::crc32c(id.as_bytes()) % u32::from(SLOTS)) as u8)
}

fn write(id: &str, key: &[&[u8]], value: Option<Bytes>) -> Write {
    Write { table: table_of(id), key: key.concat().into(), value }
}

pub(crate) fn deletion(id: &str) -> Write {
    write(id, &[b"g", id.as_bytes()], None)
}

/// Lists what has changed in a group. Its epoch goes before its members, and those who left before the others.
pub(crate) fn save(id: &str, group: &mut Group, writes: &mut Vec<Write>) {
    let start = || GROUP.writer().required(MAIN, &group.emptied_ms);
    match &mut group.protocol {
        Protocol::Classic(it) if it.is_unsaved => {
            it.is_unsaved = false;
            writes.push(Write { value: Some(start().required(CLASSIC, &classic::store(it)).finish()), ..deletion(id) });
        }
        Protocol::Classic(_) => {}
        Protocol::Consumer(it) => {
            if std::mem::take(&mut it.is_unsaved) {
                writes.push(Write { value: Some(start().required(CONSUMER, &it.epoch).finish()), ..deletion(id) });
            }
            let mut member_ids = Vec::from_iter(std::mem::take(&mut it.unsaved_members));
            member_ids.sort_by_key(|member_id| it.members.contains_key(member_id));
            for member_id in member_ids {
                let value = it
                    .members
                    .get(&member_id)
                    .map(|member| MEMBER.writer().required(MAIN, &consumer::store(member)).finish());
                writes.push(write(
                    id,
                    &[b"m", &(id.len() as u32).to_be_bytes(), id.as_bytes(), member_id.as_bytes()],
                    value,
                ));
            }
        }
    }
    let mut partitions = std::mem::take(&mut group.offsets.unsaved);
    partitions.sort_unstable();
    partitions.dedup();
    for partition in partitions {
        let value = group.offsets.get(partition).map(|it| {
            let fields = (it.offset, it.leader_epoch, it.metadata.clone(), it.commit_ms, it.expire_ms);
            OFFSET.writer().required(MAIN, &fields).finish()
        });
        writes.push(write(id, &[&offset_prefix(partition)[..], id.as_bytes()], value));
    }
}

pub(crate) fn load(records: &Records, context: &Context) -> Result<BTreeMap<String, Group>, String> {
    let mut groups = BTreeMap::new();
    for (key, value) in records {
        load_record(key, value, &mut groups, context).map_err(|error| format!("record {key:?}: {error}"))?;
    }
    Ok(groups)
}

/// Keys sort so that a group comes before its members.
fn load_record(
    key: &[u8],
    value: &Bytes,
    groups: &mut BTreeMap<String, Group>,
    context: &Context,
) -> Result<(), Failure> {
    match key {
        [b'g', id @ ..] => {
            let reader = GROUP.read(value)?;
            let protocol = match reader.find(CONSUMER)? {
                Some(epoch) => Protocol::Consumer(Consumer { epoch, ..Default::default() }),
                None => Protocol::Classic(classic::load(reader.get(CLASSIC)?, context)?),
            };
            groups.insert(
                str::from_utf8(id)?.into(),
                Group { protocol, emptied_ms: reader.get(MAIN)?, ..Default::default() },
            );
        }
        [b'm', rest @ ..] => {
            let (length, rest) = rest.split_first_chunk().ok_or(SHORT)?;
            let (id, member_id) = rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or(SHORT)?;
            let Some(Group { protocol: Protocol::Consumer(group), .. }) = groups.get_mut(str::from_utf8(id)?) else {
                return Err("it is a member of a group that has no record".into());
            };
            group.insert(str::from_utf8(member_id)?.into(), consumer::load(MEMBER.read(value)?.get(MAIN)?, context));
        }
        [b'o', rest @ ..] => {
            let (partition, id) = split_offset_key(rest)?;
            let (offset, leader_epoch, metadata, commit_ms, expire_ms) = OFFSET.read(value)?.get(MAIN)?;
            let offsets = &mut groups.entry(str::from_utf8(id)?.into()).or_default().offsets;
            offsets.set(partition, Committed { offset, leader_epoch, metadata, commit_ms, expire_ms });
            offsets.unsaved.clear();
        }
        _ => return Err("this firn does not know its kind: use a newer release".into()),
    }
    Ok(())
}

/// What the keys of all groups' offsets in a partition start with.
fn offset_prefix(partition: PartitionId) -> [u8; 21] {
    let mut prefix = [b'o'; 21];
    prefix[1..17].copy_from_slice(&partition.topic.0);
    prefix[17..].copy_from_slice(&partition.index.to_be_bytes());
    prefix
}

/// The partition and the group's id, from what follows the `o`.
fn split_offset_key(key: &[u8]) -> Result<(PartitionId, &[u8]), Failure> {
    let (topic, rest) = key.split_first_chunk().ok_or(SHORT)?;
    let (index, id) = rest.split_first_chunk().ok_or(SHORT)?;
    Ok((PartitionId { topic: TopicId(*topic), index: u32::from_be_bytes(*index) }, id))
}

fn store_offers(offers: &[Offer]) -> StoredOffers {
    offers.iter().map(|offer| (offer.name.clone(), offer.metadata.to_vec())).collect()
}

fn load_offers(stored: StoredOffers) -> Vec<Offer> {
    stored.into_iter().map(|(name, metadata)| Offer { name, metadata: metadata.into() }).collect()
}
