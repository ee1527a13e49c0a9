//! A made-up host: eight cores, a network card, and XFS on LVM on a RAID of two NVMe partitions.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use firn_tuning::{Changes, Deployment, Report, Row, System};
use tempfile::TempDir;

pub const RECORD: &str = "var/lib/firn-tune.json";
pub const SOMAXCONN: &str = "proc/sys/net/core/somaxconn";
pub const MEMLOCK: &str = "etc/security/limits.d/99-firn-memlock.conf";
pub const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";

pub struct Tree {
    root: TempDir,
    pub deployment: Deployment,
}

impl Tree {
    /// Only what every Linux host has.
    pub fn bare() -> Self {
        let deployment = Deployment { data_dir: "/my data/firn".into(), cores: Some((2..8).collect()) };
        let tree = Self { root: TempDir::new().unwrap(), deployment };
        tree.put("sys/devices/system/cpu/online", "0-7");
        tree.put(BOOT_ID, "first");
        tree.put("proc/self/mountinfo", "1 0 0:9 / / rw,relatime - ext4 none rw");
        tree.limits("unlimited unlimited", "1024 524288");
        fs::create_dir_all(tree.path("var/lib")).unwrap();
        tree
    }

    pub fn untuned() -> Self {
        let tree = Self::bare();
        for core in 0..8 {
            let policy = format!("sys/devices/system/cpu/cpufreq/policy{}", core / 2);
            tree.put(&format!("{policy}/scaling_governor"), "powersave");
            tree.link(&format!("sys/devices/system/cpu/cpu{core}/cpufreq"), &policy);
        }
        tree.mount("xfs", "rw,noatime");
        tree.link("sys/dev/block/253:0", "sys/devices/virtual/block/dm-0");
        tree.link("sys/devices/virtual/block/dm-0/slaves/md0", "sys/devices/virtual/block/md0");
        for drive in 0..2 {
            let disk = format!("sys/devices/pci/{drive}/nvme/nvme{drive}/nvme{drive}n1");
            tree.put(&format!("{disk}/queue/scheduler"), "none [mq-deadline] kyber");
            tree.put(&format!("{disk}/queue/write_cache"), "write back");
            tree.put(&format!("{disk}/queue/fua"), &drive.to_string());
            tree.put(&format!("{disk}/p1/partition"), "1");
            tree.link(&format!("sys/devices/virtual/block/md0/slaves/nvme{drive}n1p1"), &format!("{disk}/p1"));
            tree.interrupt(drive, 10 + drive, &format!("nvme{drive}q0"), "0-7");
            tree.interrupt(drive, 20 + drive, &format!("nvme{drive}q1"), "0-7");
        }
        tree.link("sys/class/net/eth0/device", "sys/devices/pci/2");
        for (number, cores) in [(30, "0-7"), (31, "5"), (32, "1")] {
            tree.interrupt(2, number, &format!("eth0-{number}"), cores);
        }
        tree.put("sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never");
        tree.put("sys/kernel/mm/transparent_hugepage/defrag", "always defer [madvise] never");
        tree.put(SOMAXCONN, "128");
        tree.put("proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t6291456");
        tree.put("proc/sys/net/ipv4/tcp_wmem", "4096\t16384\t67108864");
        tree.put("proc/sys/kernel/io_uring_disabled", "2");
        tree.limits("8388608 8388608", "1024 4096");
        fs::create_dir_all(tree.path("etc/security/limits.d")).unwrap();
        tree
    }

    pub fn mount(&self, filesystem: &str, options: &str) {
        let others = "1 0 8:1 / / rw,relatime - ext4 /dev/sda1 rw\n3 1 0:9 / /my\\040data/fir rw - tmpfs none rw";
        let data = format!("2 1 253:0 / /my\\040data {options} shared:1 - {filesystem} /dev/mapper/data rw");
        self.put("proc/self/mountinfo", &format!("{others}\n{data}"));
    }

    pub fn limits(&self, memory: &str, files: &str) {
        self.put("proc/self/limits", &format!("Max open files  {files}  files\nMax locked memory  {memory}  bytes"));
    }

    pub fn interrupt(&self, function: u32, number: u32, name: &str, cores: &str) {
        self.put(&format!("sys/devices/pci/{function}/msi_irqs/{number}"), "msix");
        self.put(&format!("proc/irq/{number}/smp_affinity_list"), cores);
        fs::create_dir_all(self.path(&format!("proc/irq/{number}/{name}"))).unwrap();
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn put(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), format!("{text}\n")).unwrap();
    }

    pub fn get(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap().trim().to_owned()
    }

    pub fn link(&self, path: &str, target: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(self.path(target), self.path(path)).unwrap();
    }

    /// Every file, as the kernel would understand it.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, String> {
        fn walk(directory: &Path, files: &mut BTreeMap<PathBuf, String>) {
            for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
                if entry.file_type().unwrap().is_dir() {
                    walk(&entry.path(), files);
                } else if let Ok(text) = fs::read_to_string(entry.path()) {
                    let value = text.split(['[', ']']).nth(1).unwrap_or(&text);
                    files.insert(entry.path(), value.trim().replace('\t', " "));
                }
            }
        }
        let mut files = BTreeMap::new();
        walk(self.root.path(), &mut files);
        files
    }

    pub fn system(&self) -> System {
        System::at(self.root.path()).unwrap()
    }

    pub fn inspect(&self) -> Report {
        firn_tuning::inspect(&self.system(), &self.deployment).unwrap()
    }

    pub fn row(&self, id: &str) -> Row {
        self.inspect().rows.into_iter().find(|row| row.id == id).expect(id)
    }

    pub fn apply(&self) -> Changes {
        firn_tuning::apply(&self.system(), &self.deployment).unwrap()
    }

    pub fn revert(&self) -> Changes {
        firn_tuning::revert(&self.system()).unwrap()
    }
}
