//! The I/O that takes a partition's frames from memory to sealed segments. Live shards and replay both use it.

use std::cell::RefCell;
use std::rc::Rc;

use firn_io::{Class, Disk, DiskError, File, Mode, align_down};

use crate::cache::Cache;
use crate::partition::Partition;
use crate::segment::{self, IndexFile, Progress, SegmentId, SegmentKey, Summary};

/// The largest write.
pub(crate) const WRITE_BYTES: u64 = 1 << 20;

/// A shard's segment files, a bounded number of them open.
pub(crate) struct SegmentFiles {
    disk: Disk,
    /// By whether they are open for writing, too.
    open: RefCell<Cache<(SegmentKey, bool), Rc<File>>>,
}

impl SegmentFiles {
    pub fn new(disk: Disk, open_files: usize) -> Self {
        Self { disk, open: RefCell::new(Cache::new(open_files)) }
    }

    pub async fn for_reading(&self, partition: &Partition, segment: &SegmentId) -> Result<Rc<File>, DiskError> {
        let writable = self.open.borrow_mut().get(&(segment.key(partition.id()), true));
        match writable {
            Some(file) => Ok(file),
            None => self.file(partition, segment, Mode::Read).await,
        }
    }

    async fn file(&self, partition: &Partition, segment: &SegmentId, mode: Mode) -> Result<Rc<File>, DiskError> {
        let key = (segment.key(partition.id()), mode != Mode::Read);
        if let Some(file) = self.open.borrow_mut().get(&key) {
            return Ok(file);
        }
        let file = Rc::new(self.disk.open(&segment.log_path(partition.directory()), mode).await?);
        // One that was removed meanwhile must not be kept open, or its space would not come back.
        if partition.state.borrow().holds(segment) {
            self.open.borrow_mut().insert(key, file.clone(), 1);
        }
        Ok(file)
    }

    /// Makes `call`, again if the partition's directory has been lost. That costs its segments, and not the node.
    pub async fn in_directory<T, F: Future<Output = Result<T, DiskError>>>(
        &self,
        partition: &Partition,
        call: impl Fn() -> F,
    ) -> Result<T, DiskError> {
        match call().await {
            Err(error) if error.is_missing() && !partition.is_dropped.get() => {
                self.disk.create_directory(partition.directory()).await?;
                call().await
            }
            outcome => outcome,
        }
    }

    /// The file of the first open segment.
    async fn for_writing(&self, partition: &Partition) -> Result<Rc<File>, DiskError> {
        let (synced, is_prepared, has_sealed) = {
            let state = partition.state.borrow();
            (state.open[0].synced, state.open[0].is_prepared, !state.sealed.is_empty())
        };
        if !is_prepared && !has_sealed && synced.end_position == 0 {
            self.disk.create_directory(partition.directory()).await?;
        }
        let id = SegmentId::original(synced.summary);
        let file = self.in_directory(partition, || self.file(partition, &id, Mode::Write)).await?;
        if !is_prepared {
            if file.size().await? > synced.end_position {
                file.truncate(synced.end_position).await?;
            }
            partition.state.borrow_mut().open[0].is_prepared = true;
        }
        Ok(file)
    }

    /// Writes the whole blocks of the first open segment up to `end_position`, and tells `on_write` of each piece: its
    /// size, and the memory that it made needless.
    pub async fn write(
        &self,
        partition: &Partition,
        end_position: u64,
        on_write: impl Fn(u64, usize),
    ) -> Result<(), DiskError> {
        let file = self.for_writing(partition).await?;
        loop {
            let (buffer, range) = {
                let state = partition.state.borrow();
                let first = &state.open[0];
                let limit = first.written_position + WRITE_BYTES.min(self.disk.background_limit_bytes());
                let range = first.written_position..align_down(end_position).min(limit);
                if range.is_empty() {
                    return Ok(());
                }
                let mut buffer = self.disk.buffer((range.end - range.start) as usize);
                if range.start == 0 {
                    buffer.put(&segment::header(partition.id(), &first.placed.summary));
                }
                state.tail.write(range.clone(), |piece| buffer.put(piece));
                assert_eq!(buffer.room_bytes(), 0, "the tail holds every unwritten byte");
                (buffer, range)
            };
            file.write_at(buffer, range.start, Class::Background).await?;
            let mut state = partition.state.borrow_mut();
            let (number, before) = (state.open[0].number(), state.tail.unwritten_bytes());
            state.open[0].written_position = range.end;
            state.tail.wrote(number, range.end);
            let freed_bytes = before - state.tail.unwritten_bytes();
            drop(state);
            on_write(range.end - range.start, freed_bytes);
        }
    }

    /// Pads the first open segment and writes all that it has so far.
    pub async fn flush(&self, partition: &Partition, on_write: impl Fn(u64, usize)) -> Result<Progress, DiskError> {
        partition.state.borrow_mut().pad();
        let padded = partition.state.borrow().open[0].placed;
        self.write(partition, padded.end_position, on_write).await.map(|()| padded)
    }

    /// Makes all that the first open segment has so far durable in its file.
    pub async fn sync(&self, partition: &Partition, on_write: impl Fn(u64, usize)) -> Result<(), DiskError> {
        let flushed = self.flush(partition, on_write).await?;
        self.for_writing(partition).await?.sync().await?;
        if partition.state.borrow().open[0].synced.end_position == 0 {
            self.in_directory(partition, || self.disk.sync_directory(partition.directory())).await?;
        }
        partition.state.borrow_mut().open[0].synced = flushed;
        Ok(())
    }

    /// Makes the first open segment, which is complete, and its index durable. The caller then seals it in the state.
    pub async fn finish(&self, partition: &Partition, on_write: impl Fn(u64, usize)) -> Result<Summary, DiskError> {
        let flushed = self.flush(partition, on_write).await?;
        self.for_writing(partition).await?.sync().await?;
        let bytes = {
            let first = &partition.state.borrow().open[0];
            let producers = first.closing.as_ref().expect("it is complete").producers.clone();
            IndexFile { progress: flushed, index: first.index.clone(), producers }.encode(partition.id())
        };
        // This syncs the directory, and with it the name of the segment's file.
        let path = SegmentId::original(flushed.summary).index_path(partition.directory());
        self.in_directory(partition, || self.disk.write_whole(&path, &bytes)).await?;
        Ok(flushed.summary)
    }

    pub fn close(&self, partition: &Partition, segment: &SegmentId) {
        for is_writable in [false, true] {
            self.open.borrow_mut().remove(&(segment.key(partition.id()), is_writable));
        }
    }

    pub async fn remove(&self, partition: &Partition, segment: &SegmentId) -> Result<(), DiskError> {
        self.close(partition, segment);
        self.disk.remove(&segment.log_path(partition.directory())).await?;
        self.disk.remove(&segment.index_path(partition.directory())).await
    }

    /// Removes what there is of a segment that was never finished, or never used.
    pub async fn remove_draft(&self, partition: &Partition, segment: &SegmentId) -> Result<(), DiskError> {
        self.remove(partition, segment).await?;
        self.disk.remove(&segment.index_path(partition.directory()).with_added_extension("new")).await
    }
}
