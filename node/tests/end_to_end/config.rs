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
        ("FIRN_TLS_KEY", "key.pem", "go together"),
        ("FIRN_TLS_CLIENT_CA", "ca.pem", "need tls.certificate"),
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
    for (words, status, complaint) in [
        ("restore --data-dir trial", 2, "give --remote"),
        ("check --config other.toml --repair --yes", 2, "no data.dir"),
        ("check --config node.toml", 0, ""),
    ] {
        let (subcommand, flags) = words.split_once(' ').unwrap();
        let mut command = firn(subcommand);
        command.env("FIRN_DATA_DIR", &data_dir).env("FIRN_REMOTE", &url).env("FIRN_CONFIG", "node.toml");
        let output = command.args(flags.split(' ')).current_dir(&home.directory).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && stderr.contains(complaint), "{words}: {stderr}");
    }
}
