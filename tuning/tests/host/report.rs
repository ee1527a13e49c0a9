use firn_tuning::Status::{self, Advised, Manual, NotApplicable, Note};

use crate::tree::Tree;

#[test]
fn an_untuned_host_gets_advice_down_to_each_disk_and_is_not_changed() {
    let tree = Tree::untuned();
    let before = tree.snapshot();
    let report = tree.inspect();
    let rows: Vec<_> = report.rows.iter().map(|row| (row.id.as_str(), row.status, row.found.as_str())).collect();
    let expected = [
        ("cpu.governor", Advised, "powersave on 2-7"),
        ("disk.scheduler.nvme0n1", Advised, "mq-deadline"),
        ("disk.write_cache.nvme0n1", Note, "write back, no FUA"),
        ("disk.scheduler.nvme1n1", Advised, "mq-deadline"),
        ("disk.write_cache.nvme1n1", Note, "write back, FUA"),
        ("filesystem.type", Status::Ok, "xfs on /my data"),
        ("filesystem.options", Status::Ok, "rw,noatime"),
        ("irq.network.eth0", Advised, "3 movable on cores 0-7"),
        ("irq.disk.nvme0n1", Note, "1 kernel-managed on cores 0-7"),
        ("irq.disk.nvme1n1", Note, "1 kernel-managed on cores 0-7"),
        ("irq.irqbalance", Status::Ok, "not running"),
        ("hugepages.enabled", Advised, "always"),
        ("hugepages.defrag", Advised, "madvise"),
        ("limit.memlock", Advised, "8MiB"),
        ("limit.nofile", Advised, "4096"),
        ("net.ipv4.tcp_rmem", Advised, "4096 131072 6291456"),
        ("net.ipv4.tcp_wmem", Status::Ok, "4096 16384 67108864"),
        ("net.core.somaxconn", Advised, "128"),
        ("net.ipv4.tcp_max_syn_backlog", NotApplicable, "not applicable"),
        ("io_uring", Advised, "kernel.io_uring_disabled is 2"),
    ];
    assert_eq!(rows, expected);
    assert!(report.has_advice());
    assert_eq!(tree.snapshot(), before);
}

#[test]
fn what_a_host_lacks_is_not_applicable() {
    let tree = Tree::bare();
    for id in ["cpu.governor", "disk.scheduler", "irq.network", "irq.disk", "hugepages.enabled", "net.core.somaxconn"] {
        assert_eq!(tree.row(id).status, NotApplicable, "{id}");
    }
    assert!(!tree.inspect().has_advice());
}

#[test]
fn a_poor_filesystem_and_harmful_options_are_for_the_operator() {
    let tree = Tree::untuned();
    tree.mount("btrfs", "rw,nobarrier,discard");
    assert_eq!(tree.row("filesystem.type").status, Manual);
    let options = tree.row("filesystem.options");
    assert_eq!(
        (options.status, options.advised.unwrap().as_str()),
        (Manual, "without nobarrier, discard, strictatime")
    );
    assert!(!tree.apply().is_complete());
}

#[test]
fn irqbalance_is_a_finding_unless_it_is_banned_from_the_shards() {
    let tree = Tree::untuned();
    tree.put("proc/77/comm", "irqbalance");
    tree.put("etc/default/irqbalance", "IRQBALANCE_BANNED_CPULIST=2-6");
    assert_eq!(tree.row("irq.irqbalance").status, Manual);
    tree.put("etc/default/irqbalance", "IRQBALANCE_BANNED_CPULIST=\"2-7\"");
    assert_eq!(tree.row("irq.irqbalance").status, Status::Ok);
}

#[test]
fn with_a_shard_on_every_core_only_piled_up_interrupts_are_spread_near_their_device() {
    let mut tree = Tree::untuned();
    tree.deployment.cores = None;
    assert_eq!(tree.row("irq.network.eth0").status, Status::Ok);
    (30..33).for_each(|number| tree.interrupt(2, number, "eth0", "0"));
    tree.put("sys/devices/pci/2/local_cpulist", "4-7");
    assert!(tree.apply().is_complete());
    assert_eq!([30, 31, 32].map(|number| tree.get(&format!("proc/irq/{number}/smp_affinity_list"))), ["4", "5", "6"]);
}

#[test]
fn a_core_that_is_not_online_or_a_file_as_data_directory_is_refused() {
    let mut tree = Tree::untuned();
    let refusal = |tree: &Tree| firn_tuning::inspect(&tree.system(), &tree.deployment).unwrap_err().to_string();
    tree.put("my data/firn", "");
    assert!(refusal(&tree).contains("not a directory"));
    tree.deployment.cores = Some(vec![8]);
    assert_eq!(refusal(&tree), "--cores names core 8, which is not online: choose from 0-7");
}
