//! Draws from the thread's generator, which the history has seeded.

use std::time::Duration;

use firn_io::sleep;

pub fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

pub fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

pub fn up_to_ms(longest_ms: u64) -> Duration {
    Duration::from_micros(fastrand::u64(..=longest_ms * 1000))
}

pub async fn pause(longest_ms: u64) {
    sleep(up_to_ms(longest_ms)).await;
}
