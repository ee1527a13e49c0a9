//! The cores and memory that a node takes: what the flags say, and defaults from what the host allows.

mod cores;

use firn_engine::MIN_SHARD_MEMORY_BYTES;
use firn_io::host;
use firn_settings::Size;

pub use self::cores::Cores;

/// Enough for the largest prefetch window, which a bucket 150 ms away needs.
const DEFAULT_SHARD_MEMORY_BYTES: u64 = 1 << 30;
/// Offload, downloads and the network stack need a processor too, and on a shard's they would be added to its latency.
const CORES_PER_HELPER_CORE: usize = 8;
const STORE_THREADS_MAX: usize = 16;

#[derive(clap::Args)]
pub struct ResourceFlags {
    /// The cores to run one shard on each, such as 0,2-5 [default: those that the affinity mask, the cgroup's quota
    /// and --memory allow, less one in eight for the helpers]
    #[arg(long, value_name = "LIST")]
    pub cores: Option<String>,
    /// The cores for the bucket's, the admin port's and other helper threads [default: those without a shard if there
    /// are any, or else all]
    #[arg(long, value_name = "LIST")]
    pub helper_cores: Option<String>,
    /// The memory for caches and buffers, over all shards, such as 1GiB [default: 1GiB a shard, and at most half of
    /// the machine's or cgroup's]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Size>,
}

/// What this process may use.
pub struct Allowance {
    pub cores: Cores,
    pub core_quota: usize,
    pub memory_bytes: u64,
}

impl Allowance {
    pub fn of_this_process() -> Self {
        let memory_bytes = host::memory_limit_bytes().unwrap_or(u64::MAX);
        Self { cores: Cores(host::allowed_cores()), core_quota: host::core_quota(), memory_bytes }
    }

    fn check(&self, flag: &str, list: Option<&str>) -> Result<Option<Cores>, String> {
        let Some(list) = list else { return Ok(None) };
        let cores: Cores = list.parse().map_err(|reason| format!("{flag} {reason}"))?;
        match cores.0.iter().find(|core| !self.cores.0.contains(core)) {
            Some(core) => {
                Err(format!("{flag} names core {core}, which this process may not use: choose from {}", self.cores))
            }
            None => Ok(Some(cores)),
        }
    }

    /// The allowed cores outside `taken`, or all of them if that leaves none.
    fn rather_not(&self, taken: &[usize]) -> Cores {
        let rest: Vec<usize> = self.cores.0.iter().copied().filter(|core| !taken.contains(core)).collect();
        if rest.is_empty() { self.cores.clone() } else { Cores(rest) }
    }
}

#[derive(Clone, Debug)]
pub struct Resources {
    pub cores: Cores,
    pub helper_cores: Cores,
    pub store_threads: usize,
    pub memory: Size,
}

impl Resources {
    pub fn plan(flags: &ResourceFlags, allowed: &Allowance) -> Result<Self, String> {
        let cores = allowed.check("--cores", flags.cores.as_deref())?;
        let helper_cores = allowed.check("--helper-cores", flags.helper_cores.as_deref())?;
        if let Some(memory) = flags.memory.filter(|memory| memory.bytes() > allowed.memory_bytes) {
            let limit = whole_mebibytes(allowed.memory_bytes);
            return Err(format!("--memory {memory} is more than the {limit} of this machine or cgroup: give less"));
        }
        let available = flags.memory.unwrap_or(whole_mebibytes(allowed.memory_bytes / 2));
        let fitting_shards = (available.bytes() / MIN_SHARD_MEMORY_BYTES) as usize;

        let cores = cores.unwrap_or_else(|| {
            let mut cores = allowed.rather_not(helper_cores.as_ref().map_or(&[], |cores| &cores.0));
            let usable = cores.0.len().min(allowed.core_quota);
            let set_aside = if helper_cores.is_some() { 0 } else { usable.div_ceil(CORES_PER_HELPER_CORE) };
            let shards = (usable - set_aside).min(fitting_shards).max(1);
            // The kernel's own housekeeping favours the first cores.
            cores.0.drain(..cores.0.len().saturating_sub(shards));
            cores
        });
        let shards = cores.0.len();
        if shards == 0 {
            return Err("the affinity mask cannot be read: allow the system call sched_getaffinity".to_owned());
        }
        if shards > fitting_shards {
            let each = whole_mebibytes(MIN_SHARD_MEMORY_BYTES);
            let needed = whole_mebibytes(MIN_SHARD_MEMORY_BYTES * shards as u64);
            let otherwise = if shards > 1 { ", or fewer --cores" } else { "" };
            return Err(format!(
                "{available} of memory is too little, as a shard needs {each}: give at least --memory {needed}{otherwise}"
            ));
        }
        let memory = flags.memory.unwrap_or(available.min(whole_mebibytes(DEFAULT_SHARD_MEMORY_BYTES * shards as u64)));
        let helper_cores = helper_cores.unwrap_or_else(|| allowed.rather_not(&cores.0));
        let store_threads = helper_cores.0.len().min(allowed.core_quota).min(2 * shards).min(STORE_THREADS_MAX);
        Ok(Self { cores, helper_cores, store_threads, memory })
    }
}

pub fn whole_mebibytes(bytes: u64) -> Size {
    Size((bytes.min(i64::MAX as u64) >> 20 << 20) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On cores 2 to 9, with the three flags; an empty one is not given.
    fn plan(core_quota: usize, host_memory: &str, [cores, helper_cores, memory]: [&str; 3]) -> Result<String, String> {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let memory = given(memory).map(|text| text.parse().unwrap());
        let flags = ResourceFlags { cores: given(cores), helper_cores: given(helper_cores), memory };
        let memory_bytes = host_memory.parse::<Size>().unwrap().bytes();
        let allowed = Allowance { cores: "2-9".parse().unwrap(), core_quota, memory_bytes };
        Resources::plan(&flags, &allowed).map(|plan| format!("{} {} {}", plan.cores, plan.helper_cores, plan.memory))
    }

    #[test]
    fn defaults_keep_within_the_mask_the_quota_and_the_memory() {
        for (quota, host_memory, flags, expected) in [
            (8, "64GiB", ["", "", ""], "3-9 2 7GiB"),
            (3, "64GiB", ["", "", ""], "8-9 2-7 2GiB"),
            (1, "64GiB", ["", "", ""], "9 2-8 1GiB"),
            (8, "2GiB", ["", "", ""], "3-9 2 1GiB"),
            (8, "300MiB", ["", "", ""], "8-9 2-7 150MiB"),
            (8, "64GiB", ["", "", "200MiB"], "7-9 2-6 200MiB"),
            (1, "64GiB", ["7, 3-4", "", ""], "3-4,7 2,5-6,8-9 3GiB"),
            (8, "64GiB", ["", "2-3", ""], "4-9 2-3 6GiB"),
            (8, "64GiB", ["2", "2", "60GiB"], "2 2 60GiB"),
        ] {
            assert_eq!(plan(quota, host_memory, flags).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn values_that_cannot_work_are_refused_with_the_remedy() {
        for (host_memory, flags, expected) in [
            ("1GiB", ["1-3", "", ""], "--cores names core 1, which this process may not use: choose from 2-9"),
            ("1GiB", ["", "10", ""], "--helper-cores names core 10"),
            ("1GiB", ["2-4,3", "", ""], "--cores names core 3 twice"),
            ("1GiB", ["4-2", "", ""], "expected a list such as"),
            ("1GiB", ["2-99999999999", "", ""], "expected a list such as"),
            ("1GiB", ["2-4", "", "128MiB"], "--memory 192MiB, or fewer --cores"),
            ("1GiB", ["", "", "0"], "--memory 64MiB"),
            ("100MiB", ["", "", ""], "50MiB of memory is too little"),
            ("1GiB", ["", "", "2GiB"], "more than the 1GiB"),
        ] {
            let sentence = plan(8, host_memory, flags).unwrap_err();
            assert!(sentence.contains(expected), "{sentence}");
        }
    }
}
