//! The simulated disk's calls: each takes a while, and each change is a step at which the process can crash.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::medium::{Change, Inode, Medium, Naming, Node};
use crate::disk::SYNCED_PARENTS;
use crate::{Entry, Mode, Space, fatal, sleep, wall_ms};

/// A disk in memory, and the faults that a test can give it. Paths are absolute.
#[derive(Clone)]
pub struct SimDisk(Rc<RefCell<State>>);

struct State {
    medium: Medium,
    random: fastrand::Rng,
    steps: u64,
    crash_step: Option<u64>,
    failing_step: Option<u64>,
    capacity_bytes: u64,
    /// Syncs of files and directories whose path ends with this text do nothing.
    ignored_syncs: Option<String>,
    is_hung: bool,
    read_bytes: u64,
}

impl SimDisk {
    pub(super) fn new(seed: u64) -> Self {
        Self(Rc::new(RefCell::new(State {
            medium: Medium::default(),
            random: fastrand::Rng::with_seed(!seed),
            steps: 0,
            crash_step: None,
            failing_step: None,
            capacity_bytes: 1 << 40,
            ignored_syncs: None,
            is_hung: false,
            read_bytes: 0,
        })))
    }

    /// How many writes, syncs and changes of names there have been.
    pub fn steps(&self) -> u64 {
        self.0.borrow().steps
    }

    pub fn read_bytes(&self) -> u64 {
        self.0.borrow().read_bytes
    }

    /// Ends the process during the `count`th step from now, with that step's change made but not synced.
    pub fn crash_in(&self, count: u64) {
        let mut state = self.0.borrow_mut();
        state.crash_step = Some(state.steps.saturating_add(count));
    }

    /// Has the `count`th step from now report an I/O error.
    pub fn fail_in(&self, count: u64) {
        let mut state = self.0.borrow_mut();
        state.failing_step = Some(state.steps + count);
    }

    /// Tears, reorders and drops whatever was not synced.
    pub fn lose_power(&self) {
        let state = &mut *self.0.borrow_mut();
        state.medium.lose_power(&mut state.random);
    }

    /// Drops every file, and frees their memory.
    pub fn erase(&self) {
        self.0.borrow_mut().medium = Medium::default();
    }

    pub fn set_capacity(&self, capacity_bytes: u64) {
        self.0.borrow_mut().capacity_bytes = capacity_bytes;
    }

    /// While set, no call completes.
    pub fn set_hung(&self, is_hung: bool) {
        self.0.borrow_mut().is_hung = is_hung;
    }

    /// Takes away the syncs, O_DSYNC included, of paths that end with `text`: to show that a test depends on them.
    pub fn ignore_syncs_of(&self, text: &str) {
        self.0.borrow_mut().ignored_syncs = Some(text.to_owned());
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let state = self.0.borrow();
        state.medium.names.iter().filter(|(_, node)| **node != Node::Directory).map(|(path, _)| path.clone()).collect()
    }

    /// Looks at a file's bytes, or damages them for good. Panics if it is missing.
    pub fn edit<R>(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let medium = &mut self.0.borrow_mut().medium;
        let Some(&Node::File(inode)) = medium.names.get(path) else { panic!("no file {}", path.display()) };
        let inode = &mut medium.inodes[inode];
        let before = inode.visible.clone();
        let output = edit(&mut inode.visible);
        if inode.visible != before {
            inode.durable.clone_from(&inode.visible);
            inode.unsynced.clear();
        }
        output
    }

    /// The kernel finishes the writes of a process that has ended.
    pub(super) fn complete_writes(&self) {
        let inodes = &mut self.0.borrow_mut().medium.inodes;
        inodes.iter_mut().flat_map(|inode| &mut inode.unsynced).for_each(|each| each.is_complete = true);
    }

    async fn delay(&self) {
        loop {
            let micros = {
                let random = &mut self.0.borrow_mut().random;
                if random.u8(..20) == 0 { random.u64(..20_000) } else { random.u64(20..500) }
            };
            sleep(Duration::from_micros(micros)).await;
            if !self.0.borrow().is_hung {
                return;
            }
        }
    }

    /// Makes a change, which is given the step's number, and lets the device take its time over it.
    async fn step(&self, change: impl FnOnce(&mut Medium, u64)) -> io::Result<u64> {
        if super::with(|world| world.is_halted()) == Some(true) {
            return std::future::pending().await;
        }
        let (step, crashes, fails) = {
            let state = &mut *self.0.borrow_mut();
            state.steps += 1;
            change(&mut state.medium, state.steps);
            (state.steps, state.crash_step == Some(state.steps), state.failing_step == Some(state.steps))
        };
        if crashes {
            return fatal(format!("crash at disk step {step}")).await;
        }
        self.delay().await;
        if fails { Err(io::Error::from_raw_os_error(libc::EIO)) } else { Ok(step) }
    }

    async fn name(&self, naming: Naming) -> io::Result<()> {
        self.step(|medium, step| medium.name(step, naming)).await.map(drop)
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        self.0.borrow().medium.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn require_directory(&self, path: &Path) -> io::Result<()> {
        if self.0.borrow().medium.is_directory(path) { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn honours_sync(&self, path: &Path) -> bool {
        self.0.borrow().ignored_syncs.as_ref().is_none_or(|text| !path.to_string_lossy().ends_with(text))
    }

    pub(crate) async fn open(&self, path: &Path, mode: Mode) -> io::Result<SimFile> {
        self.delay().await;
        let inode = match self.node(path) {
            Ok(Node::File(inode)) => inode,
            Ok(Node::Directory) => return Err(ErrorKind::IsADirectory.into()),
            Err(error) if mode == Mode::Read => return Err(error),
            Err(_) => {
                self.require_directory(path.parent().expect("paths are absolute"))?;
                self.0.borrow_mut().medium.inodes.push(Inode { modified_ms: wall_ms(), ..Inode::default() });
                let inode = self.0.borrow().medium.inodes.len() - 1;
                self.name(vec![(path.to_owned(), Some(Node::File(inode)))]).await?;
                inode
            }
        };
        Ok(SimFile { disk: self.clone(), inode, mode, honours_sync: self.honours_sync(path) })
    }

    pub(crate) async fn create_directory(&self, path: &Path) -> io::Result<()> {
        for directory in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            if self.require_directory(directory).is_err() {
                self.name(vec![(directory.to_owned(), Some(Node::Directory))]).await?;
            }
        }
        for parent in path.ancestors().skip(1).take(SYNCED_PARENTS) {
            self.sync_directory(parent).await?;
        }
        Ok(())
    }

    pub(crate) async fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.require_directory(path)?;
        let step = self.step(|_, _| {}).await?;
        if self.honours_sync(path) {
            self.0.borrow_mut().medium.sync_directory(path, step);
        }
        Ok(())
    }

    pub(crate) async fn list(&self, path: &Path) -> io::Result<Vec<Entry>> {
        self.delay().await;
        self.require_directory(path)?;
        let state = self.0.borrow();
        let children = state.medium.names.iter().filter(|(name, _)| name.parent() == Some(path));
        let describe = |(name, node): (&PathBuf, &Node)| Entry {
            name: name.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            is_directory: *node == Node::Directory,
        };
        Ok(children.map(describe).collect())
    }

    /// A directory has no time of its own.
    pub(crate) async fn modified_ms(&self, path: &Path) -> io::Result<i64> {
        self.delay().await;
        Ok(match self.node(path)? {
            Node::File(inode) => self.0.borrow().medium.inodes[inode].modified_ms,
            Node::Directory => 0,
        })
    }

    pub(crate) async fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.node(from)?;
        assert_ne!(node, Node::Directory, "only files are renamed");
        self.name(vec![(from.to_owned(), None), (to.to_owned(), Some(node))]).await
    }

    pub(crate) async fn remove(&self, path: &Path) -> io::Result<()> {
        self.node(path)?;
        self.name(vec![(path.to_owned(), None)]).await
    }

    pub(crate) async fn remove_tree(&self, path: &Path) -> io::Result<()> {
        self.remove(path).await
    }

    pub(crate) async fn space(&self, _path: &Path) -> io::Result<Space> {
        self.delay().await;
        Ok(self.space_now())
    }

    fn space_now(&self) -> Space {
        let state = self.0.borrow();
        let (used_bytes, total_bytes) = (state.medium.used_bytes(), state.capacity_bytes);
        Space { free_bytes: total_bytes.saturating_sub(used_bytes), used_bytes, total_bytes }
    }
}

pub(crate) struct SimFile {
    disk: SimDisk,
    inode: usize,
    mode: Mode,
    honours_sync: bool,
}

impl SimFile {
    fn with<R>(&self, look: impl FnOnce(&mut Inode) -> R) -> R {
        look(&mut self.disk.0.borrow_mut().medium.inodes[self.inode])
    }

    pub fn size(&self) -> u64 {
        self.with(|inode| inode.visible.len() as u64)
    }

    async fn change(&self, end: u64, change: Change) -> io::Result<()> {
        assert_ne!(self.mode, Mode::Read, "the file is read-only");
        if end > self.size() && end - self.size() > self.disk.space_now().free_bytes {
            self.disk.delay().await;
            return Err(ErrorKind::StorageFull.into());
        }
        self.with(|inode| inode.modified_ms = wall_ms());
        let step = self.disk.step(|medium, step| medium.inodes[self.inode].change(step, change)).await?;
        self.with(|inode| {
            inode.unsynced.iter_mut().filter(|each| each.id == step).for_each(|it| it.is_complete = true)
        });
        Ok(())
    }

    pub async fn write_at(&self, bytes: Vec<u8>, position: u64) -> io::Result<()> {
        let end = position + bytes.len() as u64;
        self.change(end, Change::Write { position: position as usize, bytes }).await?;
        if self.mode == Mode::Durable && self.honours_sync {
            // An older write that is still at risk cannot land on top of this one, so it is settled first.
            self.with(|inode| inode.make_durable(&inode.completed()));
        }
        Ok(())
    }

    pub async fn resize(&self, size_bytes: u64) -> io::Result<()> {
        self.change(size_bytes, Change::Resize(size_bytes as usize)).await
    }

    pub async fn read_at(&self, position: u64, length: usize) -> io::Result<Vec<u8>> {
        self.disk.delay().await;
        self.disk.0.borrow_mut().read_bytes += length as u64;
        let rest = |inode: &mut Inode| {
            let rest = inode.visible.get(position as usize..).unwrap_or_default();
            rest[..length.min(rest.len())].to_vec()
        };
        Ok(self.with(rest))
    }

    /// As on a real disk, it covers only the writes that had completed when it began.
    pub async fn sync(&self) -> io::Result<()> {
        let covered = self.with(|inode| inode.completed());
        self.disk.step(|_, _| {}).await?;
        if self.honours_sync {
            self.with(|inode| inode.make_durable(&covered));
        }
        Ok(())
    }
}
