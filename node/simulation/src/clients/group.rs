//! Keyed records, as a consumer group keeps its offsets in.

use std::rc::Rc;

use bytes::Bytes;
use firn_engine::{Engine, Table};

use crate::machine::Node;
use crate::tally::{Event, note};

const TABLE: Table = Table(1);

fn owner(node: &Node) -> &Rc<Engine> {
    &node.engines()[node.engine().handle().table_owner(TABLE).0]
}

pub fn reconnect(node: &Node) {
    let records = owner(node).open_table(TABLE, "groups-00".into());
    for (key, revision) in (0u8..).zip(&mut node.model.borrow_mut().keyed) {
        let decode = |value: &Bytes| u64::from_le_bytes(value[..].try_into().expect("a value keeps its length"));
        revision.find(records.get(&[key][..]).map_or(0, decode), format_args!("keyed record {key}"));
    }
}

pub async fn commit(node: &Node) {
    let (engine, key) = (owner(node), fastrand::usize(..node.model.borrow().keyed.len()));
    if engine.is_closed() || engine.is_disk_full() {
        return;
    }
    let value = node.model.borrow().keyed[key].sent + 1;
    node.model.borrow_mut().keyed[key].sent = value;
    engine.put(TABLE, vec![key as u8].into(), Some(value.to_le_bytes().to_vec().into()));
    engine.settle().await;
    node.model.borrow_mut().keyed[key].acknowledged = value;
    note(Event::Keyed, format_args!("{key} = {value}"));
}
