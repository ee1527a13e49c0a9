//! What a simulated disk holds: the state that a process sees, the state that is safe, and the changes between them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The unit that a device writes atomically.
const SECTOR_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Node {
    Directory,
    File(usize),
}

pub(super) enum Change {
    Write { position: usize, bytes: Vec<u8> },
    Resize(usize),
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Change::Write { position, bytes } => write(content, *position, bytes),
            Change::Resize(size) => resize(content, *size),
        }
    }
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(content: &mut Vec<u8>, size: usize) {
    if size == content.len() {
        return;
    }
    content.truncate(size);
    content.extend_from_slice(&vec![0; size - content.len()]);
}

fn write(content: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    let end = position + bytes.len();
    resize(content, content.len().max(end));
    content[position..end].copy_from_slice(bytes);
}

pub(super) struct Unsynced {
    pub id: u64,
    pub is_complete: bool,
    change: Change,
}

#[derive(Default)]
pub(super) struct Inode {
    pub visible: Vec<u8>,
    pub durable: Vec<u8>,
    pub unsynced: Vec<Unsynced>,
    pub modified_ms: i64,
}

impl Inode {
    pub fn change(&mut self, id: u64, change: Change) {
        change.apply(&mut self.visible);
        self.unsynced.push(Unsynced { id, is_complete: false, change });
    }

    pub fn completed(&self) -> Vec<u64> {
        self.unsynced.iter().filter(|each| each.is_complete).map(|each| each.id).collect()
    }

    pub fn make_durable(&mut self, ids: &[u64]) {
        for synced in self.unsynced.extract_if(.., |unsynced| ids.contains(&unsynced.id)) {
            synced.change.apply(&mut self.durable);
        }
    }

    /// Each unsynced change arrives whole, in part or not at all, whatever became of the ones before it.
    fn lose_power(&mut self, random: &mut fastrand::Rng) {
        for Unsynced { change, .. } in self.unsynced.drain(..) {
            match (random.u8(..4), change) {
                (0, _) => {}
                (1 | 2, Change::Write { position, bytes }) => {
                    let survival = random.f32();
                    for (index, sector) in bytes.chunks(SECTOR_BYTES).enumerate() {
                        if random.f32() < survival {
                            write(&mut self.durable, position + index * SECTOR_BYTES, sector);
                        }
                    }
                }
                (_, change) => change.apply(&mut self.durable),
            }
        }
        self.visible.clone_from(&self.durable);
    }
}

type Names = BTreeMap<PathBuf, Node>;
/// One atomic change to one directory: each path now names this node, or nothing.
pub(super) type Naming = Vec<(PathBuf, Option<Node>)>;

#[derive(Default)]
pub(super) struct Medium {
    pub inodes: Vec<Inode>,
    pub names: Names,
    durable_names: Names,
    unsynced_namings: Vec<(u64, Naming)>,
}

fn rename(names: &mut Names, naming: &Naming) {
    for (path, node) in naming {
        match node {
            Some(node) => drop(names.insert(path.clone(), *node)),
            None => {
                // What lies below a path sorts right after it.
                let tree = names.range(path.clone()..).map(|(name, _)| name).take_while(|name| name.starts_with(path));
                Vec::from_iter(tree.cloned()).iter().for_each(|name| _ = names.remove(name));
            }
        }
    }
}

impl Medium {
    pub fn is_directory(&self, path: &Path) -> bool {
        path.parent().is_none() || self.names.get(path) == Some(&Node::Directory)
    }

    pub fn name(&mut self, id: u64, naming: Naming) {
        rename(&mut self.names, &naming);
        self.unsynced_namings.push((id, naming));
    }

    /// Makes the changes to `directory` up to `id` durable.
    pub fn sync_directory(&mut self, directory: &Path, id: u64) {
        let is_covered = |(made, naming): &mut (u64, Naming)| *made <= id && naming[0].0.parent() == Some(directory);
        for (_, naming) in self.unsynced_namings.extract_if(.., is_covered) {
            rename(&mut self.durable_names, &naming);
        }
    }

    pub fn used_bytes(&self) -> u64 {
        let size = |node: &Node| if let Node::File(inode) = node { self.inodes[*inode].visible.len() } else { 0 };
        self.names.values().map(size).sum::<usize>() as u64
    }

    pub fn lose_power(&mut self, random: &mut fastrand::Rng) {
        self.inodes.iter_mut().filter(|inode| !inode.unsynced.is_empty()).for_each(|inode| inode.lose_power(random));
        for (_, naming) in self.unsynced_namings.drain(..).filter(|_| random.bool()) {
            // No filesystem keeps a rename and loses the one that gave the file its old name.
            if let [(from, None), (_, moved)] = &naming[..]
                && self.durable_names.get(from) != moved.as_ref()
            {
                self.durable_names.retain(|_, node| Some(*node) != *moved);
            }
            rename(&mut self.durable_names, &naming);
        }
        // Parents sort before their children, so one pass drops whatever lost its directory.
        self.names.clear();
        for (path, node) in std::mem::take(&mut self.durable_names) {
            if path.parent().is_some_and(|parent| self.is_directory(parent)) {
                self.names.insert(path, node);
            }
        }
        self.durable_names = self.names.clone();
    }
}
