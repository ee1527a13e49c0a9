//! Signing in, what a stranger can hold, and the life of a user.

use std::io::Write;
use std::process::Command;

use firn_kafka_wire::api_versions::ApiVersionsRequest;
use firn_kafka_wire::metadata::MetadataRequest;
use firn_kafka_wire::sasl_authenticate::SaslAuthenticateRequest;
use firn_kafka_wire::sasl_handshake::SaslHandshakeRequest;
use firn_kafka_wire::{ErrorCode, Frame};
use firn_scram::{Attempt, Mechanism};
use serde_json::json;

use super::{Guarded, PASSWORD};
use crate::rig::{Home, Wire, eventually, firn, require};

fn topics(wire: &mut Wire) -> Option<usize> {
    wire.kafka(12, &MetadataRequest { topics: None, ..Default::default() }).ok().map(|reply| reply.topics.len())
}

/// After version 0 of the handshake the messages are bare.
fn scram(wire: &mut Wire, mechanism: Mechanism, version: i16, (user, password): (&str, &str)) -> Option<()> {
    wire.kafka(version, &SaslHandshakeRequest { mechanism: mechanism.name().into() }).unwrap();
    let mut say = |message: String| match version {
        0 => wire.exchange(&Frame::bare(message.as_bytes()).to_bytes()).ok(),
        _ => {
            let reply = wire.kafka(2, &SaslAuthenticateRequest { auth_bytes: message.into() }).unwrap();
            (!reply.error_code.is_error()).then_some(reply.auth_bytes)
        }
    };
    let (attempt, greeting) = Attempt::begin(mechanism, user);
    let (proved, proof) = attempt.prove(&say(greeting).expect("a challenge"), password.as_bytes()).unwrap();
    say(proof).map(|signature| proved.verify(&signature).unwrap())
}

#[test]
fn every_mechanism_takes_the_password_and_gives_one_try() {
    let guarded = Guarded::start(&[]);
    for pair in [("admin", PASSWORD), ("admin", "wrong horse"), ("nobody", PASSWORD)] {
        let is_right = pair == ("admin", PASSWORD);
        for (mechanism, version) in [(Mechanism::Sha256, 0), (Mechanism::Sha512, 1)] {
            let mut wire = Wire::plain(&guarded.node.kafka);
            assert_eq!(scram(&mut wire, mechanism, version, pair).is_some(), is_right);
            assert_eq!(topics(&mut wire).is_some(), is_right);
        }
        let mut wire = Wire::plain(&guarded.node.kafka);
        let expected = if is_right { ErrorCode::NONE } else { ErrorCode::SASL_AUTHENTICATION_FAILED };
        assert_eq!(wire.sign_in_plainly(pair.0, pair.1).unwrap(), expected);
        assert_ne!(wire.sign_in_plainly("admin", PASSWORD).ok(), Some(ErrorCode::NONE));
    }
    assert_eq!(guarded.node.metric("firn_auth_failures_total{listener=\"kafka\"}"), 6);
    let reply =
        Wire::plain(&guarded.node.kafka).kafka(1, &SaslHandshakeRequest { mechanism: "GSSAPI".into() }).unwrap();
    assert_eq!((reply.error_code, reply.mechanisms.len()), (ErrorCode::UNSUPPORTED_SASL_MECHANISM, 3));
}

#[test]
fn a_stranger_gets_few_bytes_and_makes_room_for_others() {
    let guarded = Guarded::start(&["max.connections=3", "auth.timeout.ms=10m"]);
    let mut large = Wire::plain(&guarded.node.kafka);
    large.0.write_all(&9000u32.to_be_bytes()).unwrap();
    large.assert_closed();
    let mut talkative = Wire::plain(&guarded.node.kafka);
    assert!((0..100).any(|_| talkative.kafka(0, &ApiVersionsRequest::default()).is_err()));
    guarded.node.await_closes("too_large", 2);

    let mut first = guarded.kafka_as("admin");
    let mut strangers = Vec::from_iter((0..20).map(|_| Wire::plain(&guarded.node.kafka)));
    assert!(topics(&mut guarded.kafka_as("admin")).is_some() && topics(&mut first).is_some());
    strangers[0].assert_closed();
}

#[test]
fn a_stranger_gets_little_time() {
    let guarded = Guarded::start(&["auth.timeout.ms=100"]);
    [&guarded.node.kafka, &guarded.node.pulsar].into_iter().for_each(|address| Wire::plain(address).assert_closed());
    guarded.node.await_closes("sign_in", 1);
}

#[test]
fn a_gain_reaches_open_connections_and_a_loss_closes_them() {
    let guarded = Guarded::start(&[]);
    let run =
        |words: &str| assert!(guarded.firn(&Vec::from_iter(words.split(' ')), "admin").status.success(), "{words}");
    run("topic create t");
    run("user create ada --new-password-file password");
    let token = guarded.administer("PATCH /api/v1/users/ada", json!({"add_token": true}));
    let (id, token) = (token["token_ids"][0].as_str().unwrap(), token["token"].as_str().unwrap());
    let (mut kafka, mut pulsar) = (guarded.kafka_as("ada"), guarded.pulsar_with(token));
    assert_eq!(topics(&mut kafka), Some(0));
    run("user alter ada --grant read:topic:t");
    eventually(|| require(topics(&mut kafka) == Some(1), "the topic is not seen"));

    run(&format!("user alter ada --revoke-token {id}"));
    pulsar.assert_closed();
    assert_eq!((guarded.request(Some(token), "GET /api/v1/topics", "").0, topics(&mut kafka)), (401, Some(1)));
    run("user alter ada --revoke read:topic:t");
    kafka.assert_closed();
    let statuses = || {
        ["list", "describe t"]
            .map(|it| guarded.firn(&Vec::from_iter(["topic"].into_iter().chain(it.split(' '))), "ada"))
    };
    assert_eq!(statuses().map(|it| it.status.code()), [Some(0), Some(1)]);
    run("user delete ada");
    assert_eq!(statuses().map(|it| it.status.code()), [Some(2); 2]);
}

#[test]
fn users_outlive_a_crash_and_a_lost_disk_and_no_secret_is_stored_or_logged() {
    let mut home = Home::new();
    let bucket = home.directory.path().join("bucket");
    home.flag("--remote", format!("file://{}", bucket.display())).flag("--log-level", "debug");
    let guarded = Guarded::start_in(home, &[]);
    let token = guarded.add_user("ada", &["read:node"]);
    assert!(guarded.firn(&["drain"], "admin").status.success());
    let (log, Guarded { node, home, .. }) = (guarded.node.child.stderr(), guarded);
    drop(node);
    for (text, is_stored) in [("read:node", true), (PASSWORD, false), (token.rsplit('.').next().unwrap(), false)] {
        let search = |place| Command::new("grep").args(["-rqF", "--", text]).arg(place).status().unwrap().success();
        assert_eq!([home.data_dir(), bucket.clone()].map(search), [is_stored; 2], "{text}");
        assert!(!log.contains(text));
    }
    let mut guarded = Guarded { node: home.start_with(&["auth.enable=true"]), home, token };
    guarded.administer("GET /metrics", json!({}));
    let Guarded { node, home, token } = guarded;
    drop(node);
    std::fs::remove_dir_all(home.data_dir()).unwrap();
    let mut restore = firn("restore");
    restore.arg("--data-dir").arg(home.data_dir()).arg(format!("--remote=file://{}", bucket.display()));
    assert!(restore.output().unwrap().status.success());
    guarded = Guarded { node: home.start_with(&["auth.enable=true"]), home, token };
    guarded.administer("GET /metrics", json!({}));
}

#[test]
fn a_node_that_anybody_or_nobody_could_use_does_not_start() {
    for flag in ["--kafka-listen", "--pulsar-listen", "--admin-listen"] {
        let mut home = Home::new();
        home.flag(flag, "0.0.0.0:0").spawn().assert_refuses(&[flag, "auth.enable", "--allow-anonymous"]);
        assert!(!home.data_dir().exists());
        for remedy in ["--allow-anonymous", "--set=auth.enable=true"] {
            assert!(firn("config").args(["check", flag, "0.0.0.0:0", remedy]).output().unwrap().status.success());
        }
    }
    Home::new().flag("--set", "auth.enable=true").spawn().assert_refuses(&["no user", "auth.admin.password.file"]);
}
