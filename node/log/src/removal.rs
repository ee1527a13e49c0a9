//! Taking partitions out of the log for good.

use std::path::PathBuf;
use std::rc::Rc;

use firn_io::DiskError;

use crate::TOPICS_FOLDER;
use crate::journal::Entry;
use crate::log::Log;
use crate::partition::Partition;
use crate::segment::OpenSegment;

impl Log {
    /// Forgets partitions, durably, and frees their memory. Nothing may be appended to them from the call on.
    pub async fn drop_partitions(&self, partitions: &[Rc<Partition>]) {
        for partition in partitions {
            partition.is_dropped.set(true);
            self.partitions.borrow_mut().remove(&partition.id());
            self.journal.append(&Entry::Drop { partition: partition.id() });
        }
        self.write_behind.progress.notify();
        self.settle().await;
        for partition in partitions {
            self.write_behind.progress.until(|| !partition.is_writing.get()).await;
            let old = partition.state.borrow_mut().empty();
            let closing_bytes: usize = old.open.iter().map(OpenSegment::closing_bytes).sum();
            self.forget_unwritten(old.tail.unwritten_bytes() + closing_bytes);
            for segment in old.ids() {
                self.reads.forget(segment.key(partition.id()));
                self.files.close(partition, &segment);
            }
            partition.wake_watchers();
        }
        self.write_behind.progress.notify();
    }

    /// Where the files of a topic's or a partition's folder are.
    pub fn directory_of(&self, folder: &str) -> PathBuf {
        self.options.root.join(TOPICS_FOLDER).join(folder)
    }

    /// Removes the segments in the folder of a dropped partition, and leaves what others keep there.
    pub async fn remove_dropped_segments(&self, folder: &str) -> Result<(), DiskError> {
        let (disk, directory) = (&self.options.disk, self.directory_of(folder));
        for entry in disk.list(&directory).await? {
            if entry.name.starts_with(|first: char| first.is_ascii_digit()) {
                disk.remove(&directory.join(entry.name)).await?;
            }
        }
        Ok(())
    }

    /// Removes all that is left of a topic whose partitions every shard has dropped.
    pub async fn remove_topic_folder(&self, folder: &str) -> Result<(), DiskError> {
        self.options.disk.remove_tree(&self.directory_of(folder)).await?;
        self.options.disk.sync_directory(&self.options.root.join(TOPICS_FOLDER)).await
    }
}
