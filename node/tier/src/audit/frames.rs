//! Reads a whole segment from the bucket, verifies all of it, and goes on past damage.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use firn_io::off_shard;
use firn_log::{Frame, Stretch, sift};
use firn_records::Offset;
use firn_store::Store;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};

use super::{Flaw, RemoteSegment, get_range};
use crate::format::{Chunk, data_header};
use crate::keys::DataKey;
use crate::{Keys, RemoteView, TierError};

/// A larger GET would take so long that fewer bytes arrive for each byte of the window.
const MAX_GET_BYTES: usize = 2 << 20;
const MIN_GETS_IN_WINDOW: usize = 8;

/// Consecutive chunks, which one GET reads.
struct Run {
    chunks: Vec<Chunk>,
    /// What the object must start with, if the run is its first.
    header: Option<Bytes>,
    memory_bytes: usize,
}

/// What has come of one chunk.
struct Piece {
    offsets: Range<Offset>,
    frames: Vec<Frame>,
    /// If there is any, `frames` are those that it has spared.
    damage: Option<String>,
}

struct Opened {
    pieces: Vec<Piece>,
    has_wrong_header: bool,
    shortage: Option<Flaw>,
    memory_bytes: usize,
    read_bytes: u64,
}

pub struct RemoteFrames<'a> {
    store: &'a dyn Store,
    key: Arc<str>,
    data_key: Option<Arc<DataKey>>,
    header: Option<Bytes>,
    unrequested: VecDeque<Chunk>,
    flights: FuturesOrdered<LocalBoxFuture<'a, Result<Opened, TierError>>>,
    window_bytes: usize,
    flying_bytes: usize,
    read_bytes: u64,
    ready: VecDeque<Stretch>,
    index_flaw: Option<Flaw>,
    has_index: bool,
    has_wrong_header: bool,
    data_flaw: Option<Flaw>,
}

impl<'a> RemoteFrames<'a> {
    /// Reads the index, or failing that the manifest's copy of it. The GETs under way hold at most `window_bytes`, or
    /// one chunk. `Unavailable` if the ring lacks the segment's key.
    pub async fn open(
        store: &'a dyn Store,
        keys: Option<&Keys>,
        view: &RemoteView,
        segment: &RemoteSegment,
        window_bytes: usize,
    ) -> Result<Self, TierError> {
        let (index, index_flaw) = match segment.index(store, keys, view).await? {
            Ok(index) => (Some(index), None),
            Err(flaw) => (segment.spare_index(store, keys, view).await?, Some(flaw)),
        };
        let has_index = index.is_some();
        let (chunks, data_key) = index.map_or((Vec::new(), None), |(index, key)| (index.chunks, key.map(Arc::new)));
        let mut ready = VecDeque::new();
        if !has_index {
            let reason = "neither its index nor its manifest says where its chunks are".to_owned();
            ready.push_back(Stretch::Lost { offsets: segment.offsets(), reason });
        }
        Ok(Self {
            store,
            key: segment.link.name().log_key(&view.folder).into(),
            data_key,
            header: Some(data_header(view.id, segment.link.name())),
            unrequested: chunks.into(),
            flights: FuturesOrdered::new(),
            window_bytes,
            flying_bytes: 0,
            read_bytes: 0,
            ready,
            index_flaw,
            has_index,
            has_wrong_header: false,
            data_flaw: None,
        })
    }

    /// The stretches follow each other without a gap, and cover the segment. Do not go on after an error.
    pub async fn next(&mut self) -> Result<Option<Stretch>, TierError> {
        while self.ready.is_empty() {
            while let Some(run) = self.next_run() {
                self.flying_bytes += run.memory_bytes;
                self.flights.push_back(run.read(self.store, self.key.clone(), self.data_key.clone()).boxed_local());
            }
            let Some(opened) = self.flights.next().await.transpose()? else { break };
            self.flying_bytes -= opened.memory_bytes;
            self.read_bytes += opened.read_bytes;
            self.has_wrong_header |= opened.has_wrong_header;
            let header = || Flaw::Damaged("its header is damaged, or is another segment's".into());
            self.data_flaw = self.data_flaw.take().or(opened.shortage).or_else(|| opened.has_wrong_header.then(header));
            opened.pieces.into_iter().for_each(|piece| self.accept(piece));
        }
        Ok(self.ready.pop_front())
    }

    /// Of the `.log` object, so far.
    pub fn read_bytes(&self) -> u64 {
        self.read_bytes
    }

    /// What is wrong with the `.index` object.
    pub fn index_flaw(&self) -> Option<&Flaw> {
        self.index_flaw.as_ref()
    }

    /// Without one, the `.log` object is not read, and the whole segment counts as lost.
    pub fn has_index(&self) -> bool {
        self.has_index
    }

    /// The first thing wrong with as much of the `.log` object as has been read. A flaw in its header loses nothing.
    pub fn data_flaw(&self) -> Option<&Flaw> {
        self.data_flaw.as_ref()
    }

    fn accept(&mut self, Piece { mut offsets, frames, damage }: Piece) {
        let Some(reason) = damage else { return self.keep(offsets, frames) };
        // Another segment's object may have sound frames with these very offsets.
        for frame in if self.has_wrong_header { Vec::new() } else { frames } {
            self.lose(offsets.start..frame.batch.base_offset(), &reason);
            offsets.start = frame.batch.end_offset();
            self.keep(frame.batch.base_offset()..offsets.start, vec![frame]);
        }
        self.lose(offsets, &reason);
        self.data_flaw.get_or_insert(Flaw::Damaged(reason));
    }

    fn keep(&mut self, more: Range<Offset>, more_frames: Vec<Frame>) {
        match self.ready.back_mut() {
            Some(Stretch::Sound { offsets, frames }) => {
                offsets.end = more.end;
                frames.extend(more_frames);
            }
            _ => self.ready.push_back(Stretch::Sound { offsets: more, frames: more_frames }),
        }
    }

    fn lose(&mut self, more: Range<Offset>, reason: &str) {
        match self.ready.back_mut() {
            _ if more.is_empty() => {}
            Some(Stretch::Lost { offsets, .. }) => offsets.end = more.end,
            _ => self.ready.push_back(Stretch::Lost { offsets: more, reason: reason.to_owned() }),
        }
    }

    /// `None` if the window has no room for it.
    fn next_run(&mut self) -> Option<Run> {
        let wanted_bytes = (self.window_bytes / MIN_GETS_IN_WINDOW).clamp(1, MAX_GET_BYTES);
        let (mut count, mut memory_bytes) = (0, 0);
        while let Some(chunk) = self.unrequested.get(count).filter(|_| memory_bytes < wanted_bytes) {
            let is_copied = chunk.plain_bytes != chunk.stored_bytes;
            memory_bytes += chunk.stored_bytes as usize + if is_copied { chunk.plain_bytes as usize } else { 0 };
            count += 1;
        }
        let fits = self.flights.is_empty() || self.flying_bytes + memory_bytes <= self.window_bytes;
        (count > 0 && fits).then(|| Run {
            chunks: self.unrequested.drain(..count).collect(),
            header: self.header.take(),
            memory_bytes,
        })
    }
}

impl Run {
    async fn read(self, store: &dyn Store, key: Arc<str>, data_key: Option<Arc<DataKey>>) -> Result<Opened, TierError> {
        let start = if self.header.is_some() { 0 } else { self.chunks[0].position };
        let end = self.chunks[self.chunks.len() - 1].positions().end;
        let (bytes, flaw) = match get_range(store, &key, start..end).await? {
            Ok(bytes) => (bytes, None),
            Err(flaw @ Flaw::Short { size_bytes }) if size_bytes > start => {
                (get_range(store, &key, start..size_bytes).await?.unwrap_or_default(), Some(flaw))
            }
            Err(flaw) => (Bytes::new(), Some(flaw)),
        };
        Ok(off_shard(move || self.open(&bytes, start, flaw, data_key.as_deref())).await)
    }

    /// `bytes` are the object's from `start` on. If they are too few, `shortage` says why.
    fn open(self, bytes: &Bytes, start: u64, shortage: Option<Flaw>, data_key: Option<&DataKey>) -> Opened {
        let open = |chunk: &Chunk| {
            let place = |position: u64| bytes.len().min((position - start) as usize);
            let stored = bytes.slice(place(chunk.position)..place(chunk.positions().end));
            let outcome = match &shortage {
                Some(flaw) if stored.len() < chunk.stored_bytes as usize => Err(flaw.to_string()),
                _ => chunk.open(stored.clone(), data_key),
            };
            let (frames, damage) = match outcome {
                Ok(verified) => (verified.frames, None),
                // Each frame has a checksum of its own, which proves nothing where encryption is expected.
                Err(reason) if chunk.is_plain() && data_key.is_none() => (sift(stored, chunk.offsets()), Some(reason)),
                Err(reason) => (Vec::new(), Some(reason)),
            };
            Piece { offsets: chunk.offsets(), frames, damage }
        };
        Opened {
            pieces: self.chunks.iter().map(open).collect(),
            has_wrong_header: self.header.is_some_and(|header| !bytes.starts_with(&header)),
            shortage,
            memory_bytes: self.memory_bytes,
            read_bytes: bytes.len() as u64,
        }
    }
}
