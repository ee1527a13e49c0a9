//! The records that a partition's subscriptions and producers are kept in.
//!
//! A crash keeps any first part of a run of writes, so their order is such that no part acknowledges too much.

use std::collections::BTreeMap;
use std::mem::take;

use bytes::Bytes;
use firn_engine::Records;
use firn_format::{Encode, Format, FormatError, Tag};

use crate::cursor::{COUNT_PAGE_OFFSETS, Count, Cursor};
use crate::host::Properties;

const FRONTIER: Tag = Tag(1);
const PROPERTIES: Tag = Tag(2);
const HOLES: Tag = Tag(3);
const COUNTS: Tag = Tag(4);
const CURSOR: Format =
    Format { name: "cursor", magic: *b"FIRNCURS", version: 1, tags: &[FRONTIER, PROPERTIES, HOLES, COUNTS] };

const EPOCH: Tag = Tag(1);
const ACCESS: Format = Format { name: "producer epoch", magic: *b"FIRNEXCL", version: 1, tags: &[EPOCH] };

const SUBSCRIPTION_KEY: u8 = b's';
const EPOCH_KEY: &[u8] = b"e";

pub(crate) type Write = (Vec<u8>, Option<Bytes>);

/// `s | the name's length u16 | name | section u8 | page u64`
fn key(name: &str, section: Tag, page: u64) -> Vec<u8> {
    let length = (name.len() as u16).to_be_bytes();
    [&[SUBSCRIPTION_KEY][..], &length, name.as_bytes(), &[section.0 as u8], &page.to_be_bytes()].concat()
}

fn parse_key(key: &[u8]) -> Option<(&str, Tag, u64)> {
    let (length, rest) = key.strip_prefix(&[SUBSCRIPTION_KEY])?.split_first_chunk()?;
    let (name, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    let (section, page) = rest.split_first()?;
    Some((str::from_utf8(name).ok()?, Tag((*section).into()), u64::from_be_bytes(page.try_into().ok()?)))
}

fn write(name: &str, section: Tag, page: u64, value: Option<impl Encode>) -> Write {
    (key(name, section, page), value.map(|value| CURSOR.writer().required(section, &value).finish()))
}

pub(crate) fn properties(name: &str, properties: &Properties) -> Write {
    write(name, PROPERTIES, 0, (!properties.is_empty()).then(|| Vec::from_iter(properties.clone())))
}

pub(crate) fn producer_epoch(epoch: u64) -> Write {
    (EPOCH_KEY.to_vec(), Some(ACCESS.writer().required(EPOCH, &epoch).finish()))
}

/// What brings the records up to the cursor. After a reset it must be called before anything is acknowledged.
pub(crate) fn changes(name: &str, cursor: &mut Cursor) -> Vec<Write> {
    let mut writes = Vec::new();
    for page in take(&mut cursor.unsaved.hole_pages) {
        writes.push(write(name, HOLES, page, cursor.holes.store_page(page)));
    }
    for page in take(&mut cursor.unsaved.count_pages) {
        let counts = cursor.counts.range(page * COUNT_PAGE_OFFSETS..(page + 1) * COUNT_PAGE_OFFSETS);
        let counts = Vec::from_iter(counts.map(|(start, count)| (*start, count.end, count.redeliveries)));
        writes.push(write(name, COUNTS, page, (!counts.is_empty()).then_some(counts)));
    }
    let saved = cursor.unsaved.saved_frontier.replace(cursor.frontier);
    if saved != Some(cursor.frontier) {
        // It rises only once the holes that it passes are stored, and falls before those that it uncovers are gone.
        let place = if saved > Some(cursor.frontier) { 0 } else { writes.len() };
        writes.insert(place, write(name, FRONTIER, 0, Some(cursor.frontier)));
    }
    writes
}

/// What removes a subscription. Its frontier has the first key, and without that the rest counts for nothing.
pub(crate) fn removal(name: &str, records: &Records) -> Vec<Write> {
    let keys = records.keys().filter(|key| parse_key(key).is_some_and(|(owner, ..)| owner == name));
    keys.map(|key| (key.to_vec(), None)).collect()
}

pub(crate) fn apply(records: &mut Records, writes: Vec<Write>) {
    for (key, value) in writes {
        match value {
            Some(value) => records.insert(key.into(), value),
            None => records.remove(&key[..]),
        };
    }
}

#[derive(Default)]
pub(crate) struct Loaded {
    pub subscriptions: BTreeMap<String, (Cursor, Properties)>,
    pub producer_epoch: Option<u64>,
    /// For what a crash has left of a subscription that was being made or removed.
    pub removals: Vec<Write>,
}

pub(crate) fn load(records: &Records) -> Result<Loaded, FormatError> {
    let mut loaded = Loaded::default();
    let damaged = |reason| FormatError::Damaged { format: CURSOR.name, reason };
    for (key, value) in records {
        if key == EPOCH_KEY {
            loaded.producer_epoch = Some(ACCESS.read(value)?.get(EPOCH)?);
            continue;
        }
        let (name, section, page) = parse_key(key).ok_or(damaged("its key is not known: use a newer release"))?;
        let reader = CURSOR.read(value)?;
        match (section, loaded.subscriptions.get_mut(name)) {
            (FRONTIER, _) => {
                let mut cursor = Cursor::at(reader.get(FRONTIER)?);
                cursor.unsaved.saved_frontier = Some(cursor.frontier);
                loaded.subscriptions.insert(name.to_owned(), (cursor, Properties::new()));
            }
            (_, None) => loaded.removals.push((key.to_vec(), None)),
            (PROPERTIES, Some((_, properties))) => properties.extend(reader.get::<Vec<(String, String)>>(PROPERTIES)?),
            (HOLES, Some((cursor, _))) => {
                cursor.holes.load_page(page, &reader.get::<Vec<u8>>(HOLES)?).ok_or(damaged("a page is not valid"))?;
            }
            (COUNTS, Some((cursor, _))) => {
                let counts: Vec<(u64, u64, u32)> = reader.get(COUNTS)?;
                cursor
                    .counts
                    .extend(counts.into_iter().map(|(start, end, redeliveries)| (start, Count { end, redeliveries })));
            }
            // A newer release's, which marked it as optional.
            _ => {}
        }
    }
    for (cursor, _) in loaded.subscriptions.values_mut() {
        cursor.holes.remove(cursor.frontier..u64::MAX, |page| _ = cursor.unsaved.hole_pages.insert(page));
        cursor.drop_finished_counts(0..u64::MAX);
    }
    Ok(loaded)
}
