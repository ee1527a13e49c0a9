//! Changes to a partition's objects that undo damage, or pass them to a new node.

mod adopt;
mod place;

pub use self::adopt::{Adopted, adopt_partition, check_adoptable};
