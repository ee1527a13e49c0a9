//! Draws keys, and finds their partitions as Kafka's Java client does.

use crate::workload::Keys;

pub const KEY_BYTES: usize = 8;
/// As in YCSB.
const ZIPF_EXPONENT: f64 = 0.99;

pub type Key = [u8; KEY_BYTES];

pub struct KeySource {
    random: fastrand::Rng,
    key_count: u64,
    /// For each rank, its weight and those of all before it. Empty if keys are equally likely.
    cumulative_weights: Vec<f64>,
}

impl KeySource {
    pub fn new(keys: Keys, key_count: u64, seed: u64) -> Option<Self> {
        let add = |sum: &mut f64, rank: u64| {
            *sum += (rank as f64).powf(-ZIPF_EXPONENT);
            Some(*sum)
        };
        let cumulative_weights = match keys {
            Keys::None => return None,
            Keys::Uniform => Vec::new(),
            Keys::Zipfian => (1..=key_count).scan(0.0, add).collect(),
        };
        Some(Self { random: fastrand::Rng::with_seed(seed), key_count, cumulative_weights })
    }

    pub fn draw(&mut self) -> Key {
        let rank = match self.cumulative_weights.last() {
            None => self.random.u64(..self.key_count),
            Some(total) => {
                let point = self.random.f64() * total;
                self.cumulative_weights.partition_point(|weight| *weight < point) as u64
            }
        };
        rank.to_be_bytes()
    }
}

/// MurmurHash2 with Kafka's seed, for a key of whole words.
pub fn partition_of(key: Key, partition_count: usize) -> usize {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let mut hash = 0x9747_b28c ^ KEY_BYTES as u32;
    for word in key.as_chunks().0 {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    ((hash ^ (hash >> 15)) & 0x7fff_ffff) as usize % partition_count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(keys: Keys) -> [u32; 10] {
        let (mut source, mut counts) = (KeySource::new(keys, 10, 1).unwrap(), [0; 10]);
        (0..10_000).for_each(|_| counts[u64::from_be_bytes(source.draw()) as usize] += 1);
        counts
    }

    #[test]
    fn uniform_keys_are_level_and_zipfian_ones_fall_with_rank() {
        assert!(counts(Keys::Uniform).iter().all(|count| (900..1100).contains(count)));
        let zipfian = counts(Keys::Zipfian);
        assert!((3200..3600).contains(&zipfian[0]) && (280..420).contains(&zipfian[9]), "{zipfian:?}");
    }
}
