//! The work on the shard: commits as the journal makes them, beside sequential writes or reads.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use firn_io::{BLOCK_BYTES, Class, Disk, DiskError, File, GateLimits, Mode, Moment, now, random_u64, spawn_in};
use futures_channel::oneshot;

use super::{Curves, Latency, Point};
use crate::error::{TuneError, cannot};

/// The gate charges no request less than the first of these.
const DEPTHS_BYTES: [u64; 8] = [128 << 10, 256 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20, 8 << 20, 16 << 20];
/// The node's largest segment write, and its usual segment read.
const WRITE_BYTES: u64 = 1 << 20;
const READ_BYTES: u64 = 256 << 10;
const JOURNAL_BYTES: u64 = 4 << 20;
/// So that no two requests in flight overlap.
const LEAST_FILLED_BYTES: u64 = 32 << 20;
const SCRATCH_BYTES: u64 = 1 << 30;
const LEAST_FREE_BYTES: u64 = 256 << 20;
/// Each depth is visited in turn this many times, so that a drift in the device's speed falls on all alike.
const ROUNDS: u32 = 3;

#[derive(Clone, Copy)]
enum Load {
    Idle,
    Writes(u64),
    Reads(u64),
}

#[derive(Default)]
struct Tally {
    moved_bytes: u64,
    elapsed: Duration,
    commits_us: Vec<u32>,
}

struct Scratch {
    disk: Disk,
    journal: File,
    segment: File,
    noise: Vec<u8>,
    /// The part of the segment that has been written. Reads beyond it would never reach the device.
    filled_bytes: Cell<u64>,
    position: Cell<u64>,
    blocks_written: Cell<u64>,
    stop: Arc<AtomicBool>,
}

pub(super) async fn measure(directory: &Path, duration: Duration, stop: Arc<AtomicBool>) -> Result<Curves, TuneError> {
    let scratch = Rc::new(Scratch::create(directory, duration / 10, stop).await?);
    let loads = [Load::Idle].into_iter().chain(DEPTHS_BYTES.map(Load::Writes)).chain(DEPTHS_BYTES.map(Load::Reads));
    let mut tallies: Vec<(Load, Tally)> = loads.map(|load| (load, Tally::default())).collect();
    let turn = duration * 9 / 10 / (ROUNDS * tallies.len() as u32);
    for _ in 0..ROUNDS {
        for (load, tally) in &mut tallies {
            scratch.run(*load, turn, tally).await?;
        }
    }
    let mut curves = Curves { scratch_bytes: scratch.filled_bytes.get(), ..Curves::default() };
    for (load, tally) in tallies {
        let bytes_per_second = (tally.moved_bytes as f64 / tally.elapsed.as_secs_f64()) as u64;
        let commit = Latency::of(tally.commits_us);
        match load {
            Load::Idle => curves.commit_alone = commit,
            Load::Writes(in_flight_bytes) => curves.writes.push(Point { in_flight_bytes, bytes_per_second, commit }),
            Load::Reads(in_flight_bytes) => curves.reads.push(Point { in_flight_bytes, bytes_per_second, commit }),
        }
    }
    Ok(curves)
}

/// The file loses its name once it is open, so its space comes back however the process ends.
async fn open_nameless(disk: &Disk, directory: &Path, mode: Mode) -> Result<File, TuneError> {
    let named = tempfile::Builder::new().prefix(".firn-tune-").tempfile_in(directory);
    let named = named.map_err(cannot("create a scratch file in", directory))?;
    if !firn_io::host::supports_direct_io(named.path()).map_err(cannot("open", named.path()))? {
        return Err(TuneError::Refused(format!("{} does not support O_DIRECT: use XFS or ext4", directory.display())));
    }
    let file = disk.open(named.path(), mode).await?;
    named.close().map_err(cannot("remove", file.path()))?;
    Ok(file)
}

/// A quarter of what is free at most, so that whatever else uses the disk does not run out.
fn scratch_bytes(directory: &Path, free_bytes: u64) -> Result<u64, TuneError> {
    if free_bytes < LEAST_FREE_BYTES {
        let (directory, free, needed) = (directory.display(), free_bytes >> 20, LEAST_FREE_BYTES >> 20);
        return Err(TuneError::Refused(format!("{directory} has {free} MiB free, and measuring needs {needed} MiB")));
    }
    Ok((free_bytes / 4).min(SCRATCH_BYTES) / WRITE_BYTES * WRITE_BYTES)
}

impl Scratch {
    async fn create(directory: &Path, fill_time: Duration, stop: Arc<AtomicBool>) -> Result<Self, TuneError> {
        // The number of streams sets the depth, so the gate stands open.
        let disk = Disk::real(GateLimits { catch_up_bytes: usize::MAX, background_bytes: usize::MAX });
        let size_bytes = scratch_bytes(directory, disk.space(directory).await?.free_bytes)?;
        let scratch = Self {
            journal: open_nameless(&disk, directory, Mode::Durable).await?,
            segment: open_nameless(&disk, directory, Mode::Write).await?,
            disk,
            noise: (0..WRITE_BYTES / 8).flat_map(|_| random_u64().to_le_bytes()).collect(),
            filled_bytes: Cell::new(0),
            position: Cell::new(0),
            blocks_written: Cell::new(0),
            stop,
        };
        // Commits overwrite blocks, as they do in the node's recycled journal files.
        for position in (0..JOURNAL_BYTES).step_by(WRITE_BYTES as usize) {
            scratch.write(&scratch.journal, position, WRITE_BYTES, Class::Foreground).await?;
        }
        let (deadline, mut filled_bytes) = (now() + fill_time, 0);
        while filled_bytes < LEAST_FILLED_BYTES || filled_bytes < size_bytes && now() < deadline {
            scratch.check_stop()?;
            scratch.write(&scratch.segment, filled_bytes, WRITE_BYTES, Class::Background).await?;
            filled_bytes += WRITE_BYTES;
        }
        scratch.segment.sync().await?;
        scratch.filled_bytes.set(filled_bytes);
        Ok(scratch)
    }

    fn check_stop(&self) -> Result<(), TuneError> {
        if self.stop.load(Ordering::Relaxed) { Err(TuneError::Interrupted) } else { Ok(()) }
    }

    /// Every block is random and unlike the others, so that no device can compress or share it.
    async fn write(&self, file: &File, position: u64, length_bytes: u64, class: Class) -> Result<(), DiskError> {
        let mut buffer = self.disk.buffer(length_bytes as usize);
        buffer.put(&self.noise[..length_bytes as usize]);
        for block in buffer.filled_mut().chunks_mut(BLOCK_BYTES) {
            block[..8].copy_from_slice(&self.blocks_written.replace(self.blocks_written.get() + 1).to_le_bytes());
        }
        file.write_at(buffer, position, class).await
    }

    /// Commits back to back for `turn`, under `load`.
    async fn run(self: &Rc<Self>, load: Load, turn: Duration, tally: &mut Tally) -> Result<(), TuneError> {
        let (class, depth_bytes, request_bytes) = match load {
            Load::Idle => (Class::Background, 0, WRITE_BYTES),
            Load::Writes(depth_bytes) => (Class::Background, depth_bytes, depth_bytes.min(WRITE_BYTES)),
            Load::Reads(depth_bytes) => (Class::CatchUp, depth_bytes, depth_bytes.min(READ_BYTES)),
        };
        let start = now();
        let deadline = start + turn;
        let start_stream = |_| {
            let (scratch, (done, outcome)) = (self.clone(), oneshot::channel());
            spawn_in(class, async move { drop(done.send(scratch.stream(class, request_bytes, deadline).await)) });
            outcome
        };
        let streams: Vec<_> = (0..depth_bytes / request_bytes).map(start_stream).collect();
        loop {
            self.check_stop()?;
            let (began, block_bytes) = (now(), BLOCK_BYTES as u64);
            let position = tally.commits_us.len() as u64 * block_bytes % JOURNAL_BYTES;
            self.write(&self.journal, position, block_bytes, Class::Foreground).await?;
            tally.commits_us.push(u32::try_from(began.elapsed().as_micros()).unwrap_or(u32::MAX));
            if now() >= deadline {
                break;
            }
        }
        for stream in streams {
            tally.moved_bytes += stream.await.expect("a stream outlives the turn")?;
        }
        // What is still in the device's cache has not been written, and must not burden the next turn.
        if let Load::Writes(_) = load {
            self.segment.sync().await?;
        }
        tally.elapsed += start.elapsed();
        Ok(())
    }

    /// Keeps one request in flight until `deadline`, and returns the bytes moved.
    async fn stream(&self, class: Class, request_bytes: u64, deadline: Moment) -> Result<u64, TuneError> {
        let mut moved_bytes = 0;
        while moved_bytes == 0 || now() < deadline {
            self.check_stop()?;
            let position = self.position.get().next_multiple_of(request_bytes) % self.filled_bytes.get();
            self.position.set(position + request_bytes);
            match class {
                Class::CatchUp => drop(self.segment.read(position..position + request_bytes, class).await?),
                _ => self.write(&self.segment, position, request_bytes, class).await?,
            }
            moved_bytes += request_bytes;
            firn_io::yield_if_needed().await;
        }
        Ok(moved_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scratch_file_leaves_most_of_the_free_space() {
        let size = |free_bytes| scratch_bytes(Path::new("/data"), free_bytes).map_err(|error| error.to_string());
        assert_eq!(size(1 << 40), Ok(1 << 30));
        assert_eq!(size((400 << 20) + 12345), Ok(100 << 20));
        assert_eq!(size(255 << 20).unwrap_err(), "/data has 255 MiB free, and measuring needs 256 MiB");
    }
}
