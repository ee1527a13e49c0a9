//! Changes to a partition's objects that undo damage, or pass them to a new node.

mod adopt;
mod chain;
mod descriptions;
mod head;
mod pages;
mod replace;

pub use self::adopt::{Adopted, adopt_partition, check_adoptable};
pub use self::descriptions::rebuild_index;
pub use self::head::{rebuild_head_from_manifests, rebuild_state};
pub use self::pages::rebuild_pages;
