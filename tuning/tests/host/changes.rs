use std::fs;

use firn_tuning::{Action, Changes, Status};

use crate::tree::{BOOT_ID, MEMLOCK, RECORD, SOMAXCONN, Tree};

fn outcome<'a>(changes: &'a Changes, path: &str) -> (Action, &'a str) {
    let found = changes.changes.iter().find(|outcome| outcome.path.ends_with(path)).expect(path);
    (found.action, &found.detail)
}

#[test]
fn apply_sets_what_is_advised_and_revert_restores_the_whole_tree() {
    let tree = Tree::untuned();
    let before = tree.snapshot();
    let applied = tree.apply();
    assert!(applied.is_complete() && applied.to_string().contains("128 -> 4096 (until the next reboot)"));
    for (path, value) in [
        ("sys/devices/system/cpu/cpu1/cpufreq/scaling_governor", "powersave"),
        ("sys/devices/system/cpu/cpu2/cpufreq/scaling_governor", "performance"),
        ("sys/devices/pci/1/nvme/nvme1/nvme1n1/queue/scheduler", "none"),
        ("sys/devices/pci/1/nvme/nvme1/nvme1n1/queue/write_cache", "write back"),
        ("proc/irq/20/smp_affinity_list", "0-7"),
        ("proc/irq/30/smp_affinity_list", "0"),
        ("proc/irq/31/smp_affinity_list", "1"),
        ("proc/sys/net/ipv4/tcp_rmem", "4096 131072 16777216"),
        ("proc/sys/net/ipv4/tcp_wmem", "4096\t16384\t67108864"),
    ] {
        assert_eq!(tree.get(path), value, "{path}");
    }
    assert!(tree.get(MEMLOCK).contains("* soft memlock 98304\n* hard memlock 98304"));
    assert_eq!(tree.row("limit.memlock").status, Status::Pending);
    assert!(tree.apply().changes.is_empty());

    assert!(tree.revert().is_complete());
    assert_eq!(tree.snapshot(), before);
    assert!(tree.revert().changes.is_empty());
}

#[test]
fn a_second_apply_keeps_the_first_originals() {
    let mut tree = Tree::untuned();
    let before = tree.snapshot();
    tree.apply();
    tree.put(SOMAXCONN, "256");
    tree.deployment.cores = Some((0..7).collect());
    assert_eq!(outcome(&tree.apply(), "irq/30/smp_affinity_list"), (Action::Set, "0 -> 7"));
    tree.revert();
    assert_eq!(tree.snapshot(), before);
}

#[test]
fn revert_leaves_what_someone_else_has_changed() {
    let tree = Tree::untuned();
    tree.apply();
    tree.put(SOMAXCONN, "9000");
    tree.put(MEMLOCK, "* - memlock unlimited");
    let reverted = tree.revert();
    assert_eq!([SOMAXCONN, MEMLOCK].map(|path| outcome(&reverted, path).0), [Action::Left; 2]);
    assert_eq!([SOMAXCONN, MEMLOCK].map(|path| tree.get(path)), ["9000", "* - memlock unlimited"]);
}

#[test]
fn after_a_reboot_revert_removes_the_files_and_leaves_the_kernel_alone() {
    let tree = Tree::untuned();
    tree.apply();
    tree.put(BOOT_ID, "second");
    assert_eq!(outcome(&tree.revert(), SOMAXCONN), (Action::Left, "a reboot has reset it"));
    assert_eq!(tree.get(SOMAXCONN), "4096");
    assert!(!tree.path(MEMLOCK).exists() && !tree.path(RECORD).exists());
}

#[test]
fn after_a_reboot_apply_records_the_values_of_the_new_boot() {
    let tree = Tree::untuned();
    tree.apply();
    tree.put(BOOT_ID, "second");
    tree.put(SOMAXCONN, "512");
    tree.apply();
    tree.revert();
    assert_eq!(tree.get(SOMAXCONN), "512");
    assert!(!tree.path(MEMLOCK).exists());
}

#[test]
fn a_failure_has_its_cause_and_does_not_stop_the_other_changes() {
    let tree = Tree::untuned();
    fs::create_dir(tree.path(MEMLOCK)).unwrap();
    let applied = tree.apply();
    assert!(matches!(outcome(&applied, MEMLOCK), (Action::Failed, cause) if cause.contains("Is a directory")));
    assert!(!applied.is_complete());
    assert_eq!(tree.get(SOMAXCONN), "4096");
}

#[test]
fn a_failed_revert_can_be_tried_again_and_never_writes_outside_the_root() {
    let (tree, other) = (Tree::untuned(), Tree::bare());
    tree.apply();
    other.put(SOMAXCONN, "4096");
    fs::remove_file(tree.path(SOMAXCONN)).unwrap();
    std::os::unix::fs::symlink(other.path(SOMAXCONN), tree.path(SOMAXCONN)).unwrap();
    assert!(!tree.revert().is_complete());
    assert_eq!(other.get(SOMAXCONN), "4096");

    fs::remove_file(tree.path(SOMAXCONN)).unwrap();
    tree.put(SOMAXCONN, "4096");
    assert_eq!(outcome(&tree.revert(), SOMAXCONN), (Action::Restored, "4096 -> 128"));
}

#[test]
fn nothing_changes_without_a_sound_record_or_while_another_run_holds_it() {
    let tree = Tree::untuned();
    let refusal = || {
        let before = tree.snapshot();
        let error = firn_tuning::apply(&tree.system(), &tree.deployment).unwrap_err();
        assert_eq!(tree.snapshot(), before);
        error.to_string()
    };
    tree.put(RECORD, "{");
    assert!(refusal().contains("is damaged"));
    tree.put(RECORD, r#"{"boot_id":"first","entries":[{"path":"/sys/../etc/motd","original":null,"applied":[]}]}"#);
    assert!(refusal().contains("nothing that firn tunes"));
    let lock = fs::File::open(tree.path("var/lib")).unwrap();
    lock.lock().unwrap();
    assert!(refusal().contains("is locked"));
    fs::remove_dir_all(tree.path("var/lib")).unwrap();
    assert!(refusal().contains("cannot keep a record"));
}

#[test]
fn no_limit_is_lowered_whether_in_force_or_configured() {
    let tree = Tree::untuned();
    tree.limits("8388608 unlimited", "1024 4096");
    tree.put("etc/security/limits.conf", "* - nofile 1000000 # plenty");
    tree.apply();
    assert!(!tree.get(MEMLOCK).contains("hard"));
    assert!(tree.get("etc/security/limits.d/99-firn-nofile.conf").ends_with("it.\nroot hard nofile 1000000"));
}

#[test]
fn a_limit_that_a_later_file_overrides_is_for_the_operator() {
    let tree = Tree::untuned();
    tree.put("etc/security/limits.d/site.conf", "* hard nofile 4096");
    let row = tree.row("limit.nofile");
    assert!(row.status == Status::Manual && row.why.contains("site.conf"));
}
