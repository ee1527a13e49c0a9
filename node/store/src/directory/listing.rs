//! Walks the tree in the order of keys, entering only the folders that a page can reach.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{At, Root};
use crate::error::Outcome;
use crate::key::check_key;
use crate::{Entry, PAGE_ENTRIES, Page};

pub(super) fn page(root: &Root, prefix: &str, after: Option<&str>) -> Outcome<Page> {
    let after = after.unwrap_or_default();
    let mut entries = Vec::new();
    // Keys to visit, the least on top. A folder ends in a slash, so it sorts as the keys in it do.
    let mut pending = vec![prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)].to_owned()];
    while entries.len() < PAGE_ENTRIES
        && let Some(key) = pending.pop()
    {
        let path = root.path.join(&key);
        if key.is_empty() || key.ends_with('/') {
            let mut children = children(root, &key)?;
            children.retain(|child| {
                let holds_after = child.ends_with('/') && after.starts_with(child);
                child.starts_with(prefix) && (child.as_str() > after || holds_after)
            });
            children.sort_unstable();
            pending.extend(children.into_iter().rev());
        } else if let Some(metadata) = fs::metadata(&path).if_present(&path)? {
            entries.push(Entry { key, size_bytes: metadata.len(), modified_ms: modified_ms(&metadata) });
        }
    }
    let next = entries.last().filter(|_| !pending.is_empty()).map(|last| last.key.clone());
    Ok(Page { entries, next })
}

pub(super) fn modified_ms(metadata: &fs::Metadata) -> i64 {
    metadata.mtime().saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000)
}

/// What cannot be a key is left out: the reserved folder, and whatever else strangers have put here.
fn children(root: &Root, folder: &str) -> Outcome<Vec<String>> {
    let path = root.path.join(folder);
    let mut children = Vec::new();
    for entry in fs::read_dir(&path).if_present(&path)?.into_iter().flatten() {
        let Some(entry) = entry.if_present(&path)? else { break };
        let key = entry.file_name().to_str().map(|name| format!("{folder}{name}"));
        // ext4 keeps a `lost+found` at the top of a mount, which only root may read.
        let Some(key) = key.filter(|key| check_key(key).is_ok() && key != "lost+found") else { continue };
        match entry.file_type().if_present(&path)? {
            Some(kind) if kind.is_dir() => children.push(key + "/"),
            Some(kind) if kind.is_file() => children.push(key),
            _ => {}
        }
    }
    Ok(children)
}
