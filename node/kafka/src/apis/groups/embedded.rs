//! The subscriptions and assignments that classic consumers pass through the coordinator. Later versions of either only
//! add to its end.

use bytes::{BufMut, Bytes};
use firn_catalog::Catalog;
use firn_groups::{Embedded, Partitions};

use super::by_topic;

pub const EMBEDDED: Embedded = Embedded { read_topics, read_owned, read_assignment, write_assignment };

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take<const BYTES: usize>(&mut self) -> Option<[u8; BYTES]> {
        self.0.split_off(..BYTES)?.try_into().ok()
    }

    fn version(&mut self) -> Option<i16> {
        self.take().map(i16::from_be_bytes).filter(|version| *version >= 0)
    }

    fn number(&mut self) -> Option<i32> {
        self.take().map(i32::from_be_bytes)
    }

    fn name(&mut self) -> Option<&'a str> {
        let length = usize::from(u16::from_be_bytes(self.take()?));
        str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn names(&mut self) -> Option<Vec<&'a str>> {
        (0..self.number()?).map(|_| self.name()).collect()
    }

    fn user_data(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?.max(0) as usize;
        self.0.split_off(..length)
    }

    fn partitions(&mut self, catalog: &Catalog) -> Option<Partitions> {
        let mut partitions = Partitions::new();
        for _ in 0..self.number()? {
            let topic = catalog.topic(self.name()?);
            for _ in 0..self.number()? {
                let index = self.number()? as u32;
                partitions.extend(topic.and_then(|topic| topic.partition(index)));
            }
        }
        Some(partitions)
    }
}

fn read_topics(metadata: &[u8]) -> Option<Vec<&str>> {
    let mut reader = Reader(metadata);
    reader.version()?;
    reader.names()
}

fn read_owned(metadata: &[u8], catalog: &Catalog) -> Option<Partitions> {
    let mut reader = Reader(metadata);
    if reader.version()? == 0 {
        return Some(Partitions::new());
    }
    reader.names()?;
    reader.user_data()?;
    reader.partitions(catalog)
}

fn read_assignment(assignment: &[u8], catalog: &Catalog) -> Option<Partitions> {
    let mut reader = Reader(assignment);
    reader.version()?;
    let partitions = reader.partitions(catalog)?;
    reader.user_data()?.is_empty().then_some(partitions)
}

/// In version 0, which every client reads and later ones repeat.
fn write_assignment(partitions: &Partitions, catalog: &Catalog) -> Bytes {
    let topics = by_topic(partitions.iter().copied()).into_iter();
    let topics: Vec<_> = topics.filter_map(|(id, indexes)| Some((&catalog.topic_by_id(id)?.name, indexes))).collect();
    let mut bytes = vec![0, 0];
    bytes.put_i32(topics.len() as i32);
    for (name, indexes) in topics {
        bytes.put_i16(name.len() as i16);
        bytes.put_slice(name.as_bytes());
        bytes.put_i32(indexes.len() as i32);
        indexes.into_iter().for_each(|index| bytes.put_i32(index));
    }
    bytes.put_i32(-1);
    bytes.into()
}
