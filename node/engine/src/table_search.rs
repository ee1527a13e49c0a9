//! Searches of the keyed tables on an operator's behalf, which must not hold up a shard's appends.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use firn_check::Lookup;
use firn_io::{Stopped, off_shard, yield_if_needed};
use firn_log::{Records, Table};

use crate::engine::Engine;

/// Less than this is decoded on the shard, as helper threads have a low priority and may be long in coming.
const OFF_SHARD_BYTES: usize = 32 << 10;

impl Engine {
    /// For each item, what `find` makes of each shard's keyed tables. It runs in the background.
    ///
    /// `find` is first run on empty tables, to learn which records it wants. So what it looks up must not depend on
    /// what it finds.
    pub async fn search_tables<Q: Clone + Send + 'static, R: Send + 'static>(
        &self,
        items: Vec<Q>,
        find: impl Fn(Lookup, Q) -> R + Clone + Send + 'static,
    ) -> Result<Vec<Vec<R>>, Stopped> {
        let mut by_item: Vec<Vec<R>> = items.iter().map(|_| Vec::new()).collect();
        let ask = async move |engine: Rc<Engine>| {
            let mut found = Vec::new();
            for item in &items {
                found.push(engine.search_tables_here(item.clone(), find.clone()).await);
                yield_if_needed().await;
            }
            found
        };
        for found in self.ask_every_shard(ask).await? {
            by_item.iter_mut().zip(found).for_each(|(all, one)| all.push(one));
        }
        Ok(by_item)
    }

    async fn search_tables_here<Q: Clone + Send + 'static, R: Send + 'static>(
        &self,
        item: Q,
        find: impl Fn(Lookup, Q) -> R + Send + 'static,
    ) -> R {
        let _turn = self.table_searches.acquire(1).await;
        let wanted = RefCell::new(Vec::<(Table, Vec<u8>)>::new());
        let note = |table: Table, prefix: &[u8]| {
            wanted.borrow_mut().push((table, prefix.to_vec()));
            Records::new()
        };
        find(&note, item.clone());

        let (mut copies, mut size_bytes) = (BTreeMap::<(Table, Vec<u8>), Records>::new(), 0);
        for (table, prefix) in wanted.take() {
            let records = self.log.records_under(table, &prefix);
            size_bytes += records.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
            copies.insert((table, prefix), records);
            yield_if_needed().await;
        }
        let decode = move || {
            let lookup = |table: Table, prefix: &[u8]| {
                copies.get(&(table, prefix.to_vec())).cloned().expect("a search looks up the same each time")
            };
            find(&lookup, item)
        };
        if size_bytes < OFF_SHARD_BYTES { decode() } else { off_shard(decode).await }
    }
}
