use glommio::io::DmaBuffer;

use super::BLOCK_BYTES;

/// Aligned memory that is filled from the front and then handed to a write. It cannot leave its shard.
pub struct Buffer {
    memory: Memory,
    filled: usize,
}

pub(super) enum Memory {
    Dma(DmaBuffer),
    Heap(Vec<u8>),
}

impl Buffer {
    pub(super) fn dma(capacity_bytes: usize) -> Self {
        Self { memory: Memory::Dma(glommio::allocate_dma_buffer(capacity_bytes)), filled: 0 }
    }

    /// Dirty, as a DMA buffer is.
    pub(super) fn heap(capacity_bytes: usize) -> Self {
        Self { memory: Memory::Heap(vec![0xdb; capacity_bytes]), filled: 0 }
    }

    fn memory(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Dma(memory) => memory.as_bytes_mut(),
            Memory::Heap(memory) => memory,
        }
    }

    pub fn filled_bytes(&self) -> usize {
        self.filled
    }

    pub fn room_bytes(&self) -> usize {
        let capacity = match &self.memory {
            Memory::Dma(memory) => memory.len(),
            Memory::Heap(memory) => memory.len(),
        };
        capacity - self.filled
    }

    /// Panics if there is no room.
    pub fn put(&mut self, bytes: &[u8]) {
        self.grow(bytes.len()).copy_from_slice(bytes);
    }

    pub fn put_zeros(&mut self, count: usize) {
        self.grow(count).fill(0);
    }

    fn grow(&mut self, count: usize) -> &mut [u8] {
        let start = self.filled;
        self.filled += count;
        &mut self.memory()[start..start + count]
    }

    pub fn filled_mut(&mut self) -> &mut [u8] {
        let filled = self.filled;
        &mut self.memory()[..filled]
    }

    /// Fills the last block with zeros, so that no stale memory reaches the disk.
    pub fn pad(&mut self) {
        self.put_zeros(self.filled.max(1).next_multiple_of(BLOCK_BYTES) - self.filled);
    }

    pub(super) fn into_blocks(mut self) -> (Memory, usize) {
        self.pad();
        match &mut self.memory {
            Memory::Dma(memory) => memory.trim_to_size(self.filled),
            Memory::Heap(memory) => memory.truncate(self.filled),
        }
        (self.memory, self.filled)
    }
}
