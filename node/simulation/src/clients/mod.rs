//! The node's users. Each tells the model what it asks and what it is told.

mod group;
pub mod inspector;
mod operator;
mod reader;
mod writer;

use firn_records::PartitionId;
use futures_util::future::{join_all, join5};

pub use self::reader::{look_at, read_whole};
pub use self::writer::append_to;
use crate::chance::pause;
use crate::machine::Node;

/// Comes first after a start: all that was acknowledged has to be there.
pub async fn reconnect(node: Node) -> Node {
    node.model.borrow_mut().find_catalog(&node.engine().catalog());
    group::reconnect(&node);
    let partitions = node.model.borrow().partitions();
    for id in partitions {
        look_at(&node, id).await;
    }
    node
}

/// Until the node is quiet.
pub async fn run(node: &Node) {
    let writer = |_| repeat(node, 300, async || writer::write(node).await);
    let reader = |_| repeat(node, 800, async || reader::browse(node).await);
    let group = repeat(node, 600, async || group::commit(node).await);
    let operator = repeat(node, 900, async || operator::change(node).await);
    join5(join_all((0..2).map(writer)), join_all((0..2).map(reader)), group, operator, inspector::inspect(node)).await;
}

/// Some pauses are none, so that requests meet.
async fn repeat(node: &Node, longest_pause_ms: u64, request: impl AsyncFn()) {
    while !node.has_lost_prefix() && !node.is_quiet.get() {
        request().await;
        pause(if fastrand::bool() { longest_pause_ms } else { 1 }).await;
    }
}

fn any_partition(node: &Node) -> Option<PartitionId> {
    fastrand::choice(node.model.borrow().partitions())
}
