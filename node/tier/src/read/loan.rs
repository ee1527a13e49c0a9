//! Memory that the chunk cache does without for a while, for work too rare to have a share of its own.

use std::rc::Rc;

use crate::Tier;

/// Dropping it gives the memory back.
pub struct Loan {
    tier: Rc<Tier>,
    size_bytes: usize,
}

impl Tier {
    /// Shrinks the cache by `size_bytes`, but at most by half.
    pub fn lend_memory(self: &Rc<Self>, size_bytes: usize) -> Loan {
        let size_bytes = size_bytes.min(self.cache.capacity_bytes() / 2);
        self.cache.shrink_by(size_bytes);
        Loan { tier: self.clone(), size_bytes }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.tier.cache.grow_by(self.size_bytes);
    }
}
