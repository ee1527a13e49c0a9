//! What the machine gives this process. These calls block, so they belong to start-up.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit};
use rustix::thread::CpuSet;

/// The cores in the calling thread's affinity mask.
pub fn allowed_cores() -> Vec<usize> {
    let mask = rustix::thread::sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&core| mask.is_set(core)).collect()
}

/// How many cores the process can keep busy, given its affinity mask and its cgroup's CPU quota.
pub fn core_quota() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Confines the calling thread to `cores`, unless that is empty.
pub fn confine_thread(cores: &[usize]) {
    let mut mask = CpuSet::new();
    cores.iter().filter(|&&core| core < CpuSet::MAX_CPU).for_each(|&core| mask.set(core));
    if !cores.is_empty()
        && let Err(error) = rustix::thread::sched_setaffinity(None, &mask)
    {
        tracing::warn!("cannot confine a thread to cores {cores:?}: {error}");
    }
}

/// Lets a shard that shares a core with the calling thread go first.
pub(crate) fn lower_thread_priority() {
    // On Linux this applies to one thread. Where a sandbox forbids it, the thread merely competes as an equal.
    let _ = rustix::process::nice(10);
}

/// Stops mimalloc from giving freed memory back to the kernel, unless `MIMALLOC_PURGE_DELAY` says otherwise.
///
/// A shard would soon take it again, and wait for each huge page: for milliseconds, where a hypervisor has reclaimed it.
pub fn keep_freed_memory() {
    // SAFETY: it takes no pointer, and the allocator keeps its options in atomics.
    unsafe { libmimalloc_sys::mi_option_set_default(libmimalloc_sys::mi_option_purge_delay, -1) }
}

/// The machine's memory, or the tightest limit of the process's cgroup and its parents.
pub fn memory_limit_bytes() -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let machine = read(Path::new("/proc/meminfo"))
        .lines()
        .find_map(|line| Some(line.strip_prefix("MemTotal:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10));
    let groups = read(Path::new("/proc/self/cgroup"));
    let limits = cgroup_limit_files(&groups).into_iter().filter_map(|file| read(&file).trim().parse::<u64>().ok());
    limits.chain(machine).min()
}

fn cgroup_limit_files(groups: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in groups.lines() {
        let (root, name, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        files.extend(groups.map(|group| Path::new(root).join(group).join(name)));
    }
    files
}

/// Raises the limit on open files as far as the process may, and returns it.
pub fn raise_open_file_limit() -> u64 {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// The type of the filesystem that holds `path`, as `mount` names it.
pub fn filesystem_name(path: &Path) -> io::Result<String> {
    let path = path.canonicalize()?;
    let mounts = fs::read_to_string("/proc/self/mounts")?;
    let holders = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (point, name) = (fields.next()?.replace("\\040", " "), fields.next()?);
        path.starts_with(&point).then_some((point.len(), name))
    });
    // Of equals the last wins, as the last mount does.
    let holder = holders.max_by_key(|(depth, _)| *depth);
    Ok(holder.map_or("unknown", |(_, name)| name).to_owned())
}

/// Whether files in `directory` live in memory, where a sync means nothing and O_DIRECT is silently skipped.
pub fn is_in_memory(directory: &Path) -> io::Result<bool> {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    Ok(matches!(rustix::fs::statfs(directory)?.f_type as u32, TMPFS | RAMFS))
}

/// Whether `file`, which exists, can be opened for direct I/O.
pub fn supports_direct_io(file: &Path) -> io::Result<bool> {
    match fs::File::options().read(true).custom_flags(libc::O_DIRECT).open(file) {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_limits_of_parent_cgroups_count_in_both_versions() {
        let files = cgroup_limit_files("0::/a/b\n3:cpu:/x\n4:memory:/\n");
        let expected = ["a/b/memory.max", "a/memory.max", "memory.max", "memory/memory.limit_in_bytes"];
        assert_eq!(files, expected.map(|file| Path::new("/sys/fs/cgroup").join(file)));
    }
}
