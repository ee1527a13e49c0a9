//! What an emulator of Google Cloud Storage cannot show, against a server that answers from a script.
//!
//! The store takes its server and credentials from the environment, so each test runs its calls in a child process.
#![cfg(feature = "clouds")]

mod scripted;

use std::env;
use std::io::Write;
use std::process::{self, Command};
use std::sync::Arc;

use firn_store::{Condition, ErrorKind, MIN_PART_BYTES, Options, Part, Store, Upload};
use futures_lite::future::block_on;

const ADDRESS: &str = "FIRN_TEST_GCS_ADDRESS";

fn reply(status: u16, body: &str) -> String {
    scripted::reply(status, "x-goog-generation: 7", body)
}

fn refusal(status: u16, message: &str) -> String {
    reply(status, &format!(r#"{{"error": {{"message": "{message}"}}}}"#))
}

fn token(token: &str) -> String {
    reply(200, &format!(r#"{{"access_token": "{token}", "expires_in": 3600}}"#))
}

/// An object whose checksum is that of no bytes.
fn resource(name: &str, size_bytes: usize) -> String {
    format!(r#"{{"name": "node/{name}", "size": "{size_bytes}", "generation": "8", "crc32c": "AAAAAA=="}}"#)
}

fn open() -> firn_store::Result<Arc<dyn Store>> {
    let mut options = Options::default();
    options.settings.second_get_share = firn_settings::Value::parse("0").unwrap();
    firn_store::open(&"gs://logs/node".parse().unwrap(), options)
}

/// Runs `calls` in a child, with `variable` set to `value` or else to the server's address. Returns the requests.
fn run(test: &str, (variable, value): (&str, Option<&str>), script: Vec<String>, calls: impl AsyncFn()) -> Vec<String> {
    if env::var_os(ADDRESS).is_some() {
        block_on(calls());
        process::exit(0);
    }
    let replies = script.len();
    let (url, requests) = scripted::serve(script);
    let address = url.trim_start_matches("http://");
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([test, "--exact", "--nocapture"]).env_clear().env("GOOGLE_BASE_URL", &url);
    child.envs([ADDRESS, "GCE_METADATA_HOST", "GCE_METADATA_IP"].map(|name| (name, address)));
    let output = child.env(variable, value.unwrap_or(address)).output().unwrap();
    let requests = Vec::from_iter(requests.try_iter());
    assert!(output.status.success(), "{}\n{requests:#?}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(requests.len(), replies, "{requests:#?}");
    requests
}

const EMULATED: (&str, Option<&str>) = ("STORAGE_EMULATOR_HOST", None);
const ON_A_GOOGLE_MACHINE: (&str, Option<&str>) = ("GCE_METADATA_HOST", None);

#[test]
fn passing_faults_are_retried() {
    let cut = reply(200, "whole").replace("whole", "wh");
    let reads = [refusal(410, "later"), cut, reply(200, "whole")];
    let stored = |size_bytes| reply(200, &resource("head", size_bytes));
    let writes = [refusal(429, "too often"), refusal(400, "Provided CRC32C is wrong"), stored(1), stored(0)];
    let requests = run("passing_faults_are_retried", EMULATED, [&reads[..], &writes].concat(), async || {
        let store = open().unwrap();
        let object = store.get("head").await.unwrap();
        assert_eq!(object.body, "whole");
        assert_eq!(store.put("head", Vec::new(), Condition::Matches(object.version)).await.unwrap().0, "8");
    });
    assert!(requests.iter().all(|request| !request.contains("authorization")));
    assert!(requests[3..].iter().all(|put| put.contains("ifGenerationMatch=7") && put.contains(r#""crc32c":"AAAA"#)));
}

#[test]
fn of_many_deletes_only_the_failed_one_is_repeated() {
    let script = vec![refusal(503, "later"), reply(204, ""), reply(404, ""), reply(204, "")];
    let requests = run("of_many_deletes_only_the_failed_one_is_repeated", EMULATED, script, async || {
        open().unwrap().delete(&["a", "b", "c"].map(str::to_owned)).await.unwrap();
    });
    assert!(requests[1..].contains(&requests[0]));
}

#[test]
fn only_the_services_word_proves_that_an_object_is_missing() {
    let answers = [
        ("The specified bucket does not exist.", ErrorKind::Invalid),
        ("<html>Not Found</html>", ErrorKind::Invalid),
        ("No such object: logs/node/bucket does not exist", ErrorKind::NotFound),
        (r#"{"error": {"message": "Not Found", "errors": [{"reason": "notFound"}]}}"#, ErrorKind::NotFound),
    ];
    let script = [token("first")].into_iter().chain(answers.map(|(body, _)| reply(404, body))).collect();
    run("only_the_services_word_proves_that_an_object_is_missing", ON_A_GOOGLE_MACHINE, script, async || {
        let store = open().unwrap();
        for (body, kind) in answers {
            assert_eq!(store.get("a").await.unwrap_err().kind, kind, "{body}");
        }
    });
}

#[test]
fn a_listing_goes_past_an_empty_page_and_not_in_a_circle() {
    let empty = reply(200, r#"{"nextPageToken": "more"}"#);
    let last = reply(200, r#"{"items": [{"name": "node/a", "size": "1", "updated": "2024-01-01T00:00:00Z"}]}"#);
    let script = [vec![empty.clone(), last], vec![empty; 4]].concat();
    run("a_listing_goes_past_an_empty_page_and_not_in_a_circle", EMULATED, script, async || {
        let store = open().unwrap();
        assert_eq!(store.list_all("").await.unwrap()[0].key, "a");
        assert!(store.list("", Some("more")).await.unwrap_err().cause.contains("a new page token"));
    });
}

#[test]
fn a_token_is_kept_until_it_is_rejected() {
    let script = vec![token("first"), reply(200, "a"), refusal(401, "expired"), token("second"), reply(200, "b")];
    let requests = run("a_token_is_kept_until_it_is_rejected", ON_A_GOOGLE_MACHINE, script, async || {
        let store = open().unwrap();
        assert_eq!(store.get("a").await.unwrap().body, "a");
        assert_eq!(store.get("b").await.unwrap().body, "b");
    });
    let tokens = requests.iter().map(|request| request.lines().find_map(|line| line.split("Bearer ").nth(1)));
    assert_eq!(Vec::from_iter(tokens), [None, Some("first"), Some("first"), None, Some("second")]);
}

#[test]
fn a_refusal_does_not_show_the_token() {
    let [rejected, forbidden] = [401, 403].map(|status| refusal(status, "hunter2 is no good"));
    let script = vec![token("hunter2"), forbidden, rejected.clone(), token("hunter2"), rejected];
    run("a_refusal_does_not_show_the_token", ON_A_GOOGLE_MACHINE, script, async || {
        let store = open().unwrap();
        for status in ["403", "401"] {
            let error = store.get("a").await.unwrap_err();
            assert_eq!(error.kind, ErrorKind::Denied);
            assert!(error.cause.contains(status) && !error.cause.contains("hunter2"), "{error}");
        }
    });
}

#[test]
fn a_bad_key_file_is_refused_and_not_quoted() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(br#"{"type": "hunter2"}"#).unwrap();
    let variable = ("GOOGLE_APPLICATION_CREDENTIALS", file.path().to_str());
    run("a_bad_key_file_is_refused_and_not_quoted", variable, Vec::new(), async || {
        let error = open().err().unwrap();
        assert!(error.cause.contains(variable.0) && !error.cause.contains("hunter2"), "{error}");
    });
}

#[test]
fn many_parts_are_joined_in_steps_and_cleared_up_after_a_lost_reply() {
    let piece = |name: &str| resource(&format!("big.upload/.firn-store/id/{name}"), MIN_PART_BYTES);
    let listing = |pieces: &[String]| reply(200, &format!(r#"{{"items": [{}]}}"#, pieces.join(",")));
    let joined = |parts| reply(200, &resource("big", parts * MIN_PART_BYTES));
    let pieces = Vec::from_iter((1..=33).map(|number| piece(&number.to_string())).chain([piece("open")]));
    let (lost, deleted) = (String::new(), reply(204, ""));
    let first_attempt = [listing(&pieces), joined(32), joined(1), joined(33), lost];
    let script = [&first_attempt[..], &[listing(&pieces[..1]), deleted, joined(33)]].concat();
    let test = "many_parts_are_joined_in_steps_and_cleared_up_after_a_lost_reply";
    let requests = run(test, EMULATED, script, async || {
        let part = |number| Part { number, tag: String::new(), size_bytes: MIN_PART_BYTES as u64, crc32c: 0 };
        let upload = Upload { key: "big".to_owned(), id: "id".to_owned() };
        open().unwrap().complete_upload(&upload, (1..=33).map(part).collect()).await.unwrap();
    });
    let sources = |request: &String| request.split_once("sourceObjects").unwrap().1.matches(r#"{"name""#).count();
    assert_eq!(Vec::from_iter(requests[1..4].iter().map(sources)), [32, 1, 2]);
    assert!(requests[3].starts_with("POST /storage/v1/b/logs/o/node%2Fbig/compose"));
    for (request, name) in [(&requests[4], "open"), (&requests[6], "1")] {
        assert!(request.starts_with("DELETE") && request.contains(&format!("id%2F{name} ")), "{request}");
    }
}
