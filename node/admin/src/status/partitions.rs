//! A page of partitions with their readers. This runs on a shard, and reads neither the disk nor the bucket.

use std::rc::Rc;

use firn_check::{Lookup, Reader};
use firn_engine::Engine;
use firn_records::PartitionId;
use hyper::StatusCode;
use percent_encoding::percent_decode_str;
use serde::Serialize;

use crate::messages;
use crate::reply::{Outcome, Refusal};
use crate::topics::describe_partition;

pub(crate) const STATUS: &str = "/api/v1/status";

const PAGE_PARTITIONS: usize = 50;
/// Of each partition. Those furthest behind are kept.
const READERS_MAX: usize = 8;
const NAME_CHARACTERS_MAX: usize = 200;

/// A reader, and the first offset that it has not committed or acknowledged.
pub type Position = (Reader, u64);

/// A partition's readers in one shard's tables. It comes from the crates that know how consumers are stored.
pub type FindPositions = fn(Lookup, PartitionId) -> Vec<Position>;

pub(crate) struct Query {
    /// A part of a topic's name.
    filter: String,
    /// How many of the partitions that match are passed over.
    from: usize,
}

#[derive(Serialize)]
pub(crate) struct Status {
    version: &'static str,
    /// Partitions that match the filter, on all pages.
    matching: usize,
    page_size: usize,
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Partition {
    topic: String,
    shard: usize,
    #[serde(flatten)]
    held: messages::Partition,
    /// Exact, even where the list is cut short.
    reader_count: usize,
    readers: Vec<ShownReader>,
}

#[derive(Eq, Ord, PartialEq, PartialOrd, Serialize)]
struct ShownReader {
    offset: u64,
    kind: &'static str,
    name: String,
}

impl Query {
    pub fn parse(query: &str) -> Outcome<Self> {
        let value = |lead: &str| query.split('&').find_map(|pair| pair.strip_prefix(lead));
        let filter = percent_decode_str(value("filter=").unwrap_or_default()).decode_utf8_lossy().into_owned();
        let from = value("from=").unwrap_or("0").parse::<usize>();
        let from = from.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "from is a count of partitions"))?;
        Ok(Self { filter, from })
    }

    /// How many partitions match, and those of the page with their topics' names.
    fn select(&self, engine: &Engine) -> (usize, Vec<(String, PartitionId)>) {
        let (catalog, mut matching, mut page) = (engine.catalog(), 0, Vec::new());
        for topic in catalog.topics().filter(|topic| topic.name.contains(self.filter.as_str())) {
            let (passed, room) = (self.from.saturating_sub(matching), PAGE_PARTITIONS - page.len());
            let indexes = (0..topic.partitions).skip(passed).take(room);
            page.extend(indexes.map(|index| (topic.name.clone(), PartitionId { topic: topic.id, index })));
            matching += topic.partitions as usize;
        }
        (matching, page)
    }
}

pub(crate) async fn partitions(engine: Rc<Engine>, query: Query, find_positions: FindPositions) -> Outcome<Status> {
    let (matching, page) = query.select(&engine);
    let ids: Vec<PartitionId> = page.iter().map(|(_, id)| *id).collect();
    // Readers first, so that none seems to be past the end of a partition that grows.
    let readers = engine.search_tables(ids.clone(), move |lookup, id| show(find_positions(lookup, id))).await?;
    let holdings = engine.holdings(ids).await?;
    let mut partitions = Vec::new();
    for (((topic, id), held), by_shard) in page.into_iter().zip(holdings).zip(readers) {
        // Its topic may have been deleted meanwhile.
        let (Some(held), Some(shard)) = (held, engine.owner(id)) else { continue };
        partitions.push(Partition {
            topic,
            shard: shard.0,
            held: describe_partition(id.index, held),
            reader_count: by_shard.iter().map(|(count, _)| *count).sum(),
            readers: furthest_behind(by_shard.into_iter().flat_map(|(_, readers)| readers).collect()),
        });
    }
    Ok(Status { version: env!("CARGO_PKG_VERSION"), matching, page_size: PAGE_PARTITIONS, partitions })
}

/// How many there are, and those that may be shown.
fn show(positions: Vec<Position>) -> (usize, Vec<ShownReader>) {
    let describe = |(reader, offset): Position| {
        let (kind, name) = match reader {
            Reader::Group(name) => ("group", name),
            Reader::Subscription(name) => ("subscription", name),
        };
        ShownReader { offset, kind, name: name.chars().take(NAME_CHARACTERS_MAX).collect() }
    };
    (positions.len(), furthest_behind(positions.into_iter().map(describe).collect()))
}

fn furthest_behind(mut readers: Vec<ShownReader>) -> Vec<ShownReader> {
    readers.sort_unstable();
    readers.truncate(READERS_MAX);
    readers.shrink_to_fit();
    readers
}
