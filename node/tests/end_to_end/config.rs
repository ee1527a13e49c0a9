//! The file, the variables and the flags, and `firn config`.

use std::fs;

use serde_json::{Value, json};

use crate::rig::{Child, Home, firn, get, scratch};

#[test]
fn a_flag_overrides_a_variable_which_overrides_the_file() {
    let directory = scratch();
    let file = directory.path().join("firn.toml");
    let text = "\u{feff}num.partitions = 2\r\nnode.id = 2\r\nretention.ms = '90s'\r\nmemory = '1 GB'\r\ncores = 0\r\n";
    fs::write(&file, text).unwrap();
    let mut command = firn("config");
    command.env("FIRN_CONFIG", &file).envs([("FIRN_NUM_PARTITIONS", "3"), ("FIRN_NODE_ID", "3"), ("FIRN_MEMORY", "")]);
    command.args(["show", "--stated", "--json", "--set", "node.id=4", "--cores", "5", "--set", "cores=4"]);
    let shown: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let entry = |value, from| json!({"value": value, "from": from});
    let expected = json!({
        "retention.ms": entry("90000", "file"),
        "memory": entry("1000000000", "file"),
        "num.partitions": entry("3", "variable"),
        "node.id": entry("4", "flag"),
        "cores": entry("5", "flag"),
    });
    assert_eq!(shown, expected);
}

#[test]
fn a_check_finds_what_a_start_would_and_writes_nothing() {
    let directory = scratch();
    for (variable, value, complaint) in [
        ("FIRN_NUM_PARTITIONS", "2", ""),
        ("FIRN_NUM_PARTITION", "2", "did you mean FIRN_NUM_PARTITIONS?"),
        ("FIRN_MEMORY", "1MiB", "too little"),
        ("FIRN_REMOTE", "s3://ada:hunter2@bucket", "--remote"),
        ("FIRN_KAFKA_LISTEN", "0.0.0.0:9092", "--allow-anonymous"),
        ("FIRN_TLS_KEY_FILE", "key.pem", "go together"),
        ("FIRN_TLS_CLIENT_CA_FILE", "ca.pem", "need tls.certificate.file"),
        ("FIRN_AUTH_ADMIN_PASSWORD_FILE", "gone", "cannot read \"gone\""),
    ] {
        let output = firn("config").arg("check").env(variable, value).current_dir(&directory).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some((!complaint.is_empty()).into()), "{variable}: {stderr}");
        assert!(stderr.contains(complaint) && !stderr.contains("hunter2"), "{variable}: {stderr}");
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn a_node_runs_from_a_file_alone_and_logs_one_line_of_json() {
    let home = Home::new();
    let listeners = ["kafka", "pulsar", "admin"].map(|name| format!("{name}.listen = '127.0.0.1:0'\n")).concat();
    let rest = "data.dir = 'here'\nmemory = '64MiB'\nlog.format = 'json'\ndisk.eviction.threshold = 1\n";
    fs::write(home.directory.path().join("firn.toml"), listeners + rest + "disk.reserve.bytes = '1MiB'").unwrap();
    let mut child = Child::spawn(firn("serve").args(["--config", "firn.toml"]).current_dir(&home.directory));
    assert_eq!(get(&child.word_after("and admin on "), "/ready").0, 200);
    let line: Value = serde_json::from_str(&child.stderr()).unwrap();
    assert!(line["level"] == "INFO" && line["message"].as_str().unwrap().contains("64MiB of memory"), "{line}");
    assert!(home.directory.path().join("here/remote").exists());
}

#[test]
fn the_environment_cannot_aim_a_restore_or_a_repair() {
    let home = Home::new();
    drop(home.start());
    let (data_dir, url) = (home.data_dir(), format!("file://{}/remote", home.data_dir().display()));
    let place = |name: &str| home.directory.path().join(name);
    fs::write(place("node.toml"), format!("data.dir = {data_dir:?}\nremote.url = {url:?}")).unwrap();
    fs::write(place("other.toml"), "num.partitions = 2").unwrap();
    let variables = [("FIRN_DATA_DIR", data_dir.to_str().unwrap()), ("FIRN_REMOTE", url.as_str())];
    for environment in [&variables[..], &[("FIRN_CONFIG", "node.toml")]] {
        for (words, status, phrases) in [
            ("restore", 2, &["environment's data.dir", "give --data-dir"][..]),
            ("restore --data-dir trial", 2, &["environment's remote.url", "give --remote"]),
            ("check --data-dir firn-data --repair --yes", 2, &["environment's remote.url", "give --remote"]),
            ("check --config other.toml --repair --yes", 2, &["no data.dir"]),
            ("check --config node.toml", 0, &[]),
        ] {
            let (subcommand, flags) = words.split_once(' ').unwrap_or((words, ""));
            let mut command = firn(subcommand);
            command.envs(environment.iter().copied()).args(flags.split_whitespace()).current_dir(&home.directory);
            let output = command.output().unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            let says_all = phrases.iter().all(|phrase| stderr.contains(phrase));
            assert!(output.status.code() == Some(status) && says_all, "{words}: {stderr}");
        }
    }
}

#[test]
fn an_empty_setting_in_the_environment_names_no_bucket() {
    let home = Home::new();
    drop(home.start());
    let file = home.directory.path().join("node.toml");
    fs::write(&file, "s3BucketName = ''").unwrap();
    let output = firn("check").env("FIRN_CONFIG", file).arg("--data-dir").arg(home.data_dir()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_check_finds_its_node_by_the_variable_and_a_repair_says_that_it_does_not() {
    let home = Home::new();
    let node = home.start();
    let output = firn("check").env("FIRN_ADMIN", &node.admin).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("Checked 0 partitions"), "{output:?}");
    let repair = Child::spawn(firn("check").env("FIRN_ADMIN", &node.admin).args(["--repair", "--yes"]));
    repair.assert_refuses(&["FIRN_ADMIN", "give --admin"]);
}

#[test]
fn a_restore_takes_its_directory_and_bucket_from_the_file_that_it_is_given() {
    let home = Home::new();
    let node = home.start();
    assert!(firn("topic").args(["create", "events", "--admin", &node.admin]).output().unwrap().status.success());
    assert!(firn("drain").args(["--admin", &node.admin]).output().unwrap().status.success());
    drop(node);
    let text = format!("data.dir = 'new'\nremote.url = 'file://{}/remote'", home.data_dir().display());
    fs::write(home.directory.path().join("new.toml"), text).unwrap();
    let output = firn("restore").args(["--config", "new.toml"]).current_dir(&home.directory).output().unwrap();
    assert!(output.status.success() && home.directory.path().join("new/identity").exists(), "{output:?}");
}
