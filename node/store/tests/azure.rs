//! What Azurite cannot show, against a server that gives scripted replies.

#![cfg(feature = "clouds")]

mod scripted;

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use firn_store::{Condition, ErrorKind, Options, Store, Upload};
use futures_lite::future::block_on;

use self::scripted::{reply, serve};

const SECRET: &str = "hunter22";
const KEY: (&str, &str) = ("AZURE_STORAGE_ACCOUNT_KEY", SECRET);
const SAS: (&str, &str) = ("AZURE_STORAGE_SAS_TOKEN", "sv=2023-11-03&sig=hunter22");

fn ok(body: &str) -> String {
    reply(200, "etag: \"1\"", body)
}

fn refusal(status: u16, code: &str) -> String {
    reply(status, &format!("x-ms-error-code: {code}"), SECRET)
}

fn options(variables: &[(&str, &str)]) -> Options {
    let variables = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    let mut options = Options { azure: Some(variables.collect()), ..Options::default() };
    options.settings.request_attempts = 2;
    options.settings.second_get_floor = options.settings.request_timeout;
    options
}

fn open(options: Options) -> firn_store::Result<Arc<dyn Store>> {
    firn_store::open(&"az://logs/node".parse().unwrap(), options)
}

fn options_for(url: &str, credentials: &[(&str, &str)]) -> Options {
    options(&[&[("AZURE_STORAGE_ACCOUNT_NAME", "firn"), ("AZURE_STORAGE_ENDPOINT", url)], credentials].concat())
}

fn start(replies: Vec<String>, credentials: &[(&str, &str)]) -> (Arc<dyn Store>, Receiver<String>) {
    let (url, requests) = serve(replies);
    (open(options_for(&url, credentials)).unwrap(), requests)
}

#[test]
fn a_busy_server_is_counted_as_throttling_and_a_damaged_upload_is_sent_again() {
    let (url, requests) = serve(vec![refusal(503, "ServerBusy"), ok("body"), refusal(400, "Md5Mismatch"), ok("")]);
    let options = options_for(&url, &[KEY]);
    let (metrics, store) = (options.metrics.clone(), open(options).unwrap());
    assert_eq!(block_on(store.get("a")).unwrap().body, "body");
    assert!(metrics.encode().contains(r#"{kind="get",outcome="throttled"} 1"#));
    block_on(store.put("a", vec!["a".into(), "bc".into()], Condition::None)).unwrap();
    let puts = requests.try_iter().filter(|request| request.contains("content-md5: kAFQmDzST7DWlj99KOF/cg=="));
    assert_eq!(puts.count(), 2);
}

#[test]
fn a_cut_body_is_read_again_and_a_wrong_range_is_refused() {
    let range = |span: &str| reply(206, &format!("content-range: bytes {span}/9"), "body");
    let (store, _) = start(vec![range("2-5").replace("body", "bo"), range("2-5"), range("0-3")], &[KEY]);
    assert_eq!(block_on(store.get_range("a", 2..6)).unwrap(), "body");
    assert_eq!(block_on(store.get_range("a", 2..6)).unwrap_err().kind, ErrorKind::Invalid);
}

#[test]
fn a_token_is_renewed_when_it_expires_and_once_when_it_is_rejected() {
    let token = |(name, seconds)| ok(&format!(r#"{{"access_token":"{name}","expires_in":{seconds}}}"#));
    let tokens = [("brief", 0), ("revoked", 3600), ("good", 3600), ("last", 3600)].map(token);
    let (authority, _) = serve(tokens.into());
    let principal = [
        ("AZURE_AUTHORITY_HOST", authority.as_str()),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_CLIENT_SECRET", SECRET),
    ];
    let rejected = || refusal(401, "InvalidAuthenticationInfo");
    let (store, requests) = start(vec![ok("one"), rejected(), ok("two"), rejected(), rejected()], &principal);
    assert_eq!(block_on(store.get("a")).unwrap().body, "one");
    assert_eq!(block_on(store.get("a")).unwrap().body, "two");
    assert_eq!(block_on(store.get("a")).unwrap_err().kind, ErrorKind::Denied);
    let bearer = |request: String| request.split_once("Bearer ").unwrap().1.lines().next().unwrap().to_owned();
    assert_eq!(requests.try_iter().map(bearer).collect::<Vec<_>>(), ["brief", "revoked", "good", "good", "last"]);
}

#[test]
fn a_failure_has_its_kind_and_cause_and_no_secret() {
    let (elsewhere, redirected) = serve(vec![ok("body")]);
    let (identity, _) = serve(vec![reply(404, "server: test", SECRET)]);
    for (replies, credential, kind, cause) in [
        (vec![refusal(403, "AuthenticationFailed")], SAS, ErrorKind::Denied, "AuthenticationFailed"),
        (vec![refusal(404, "ContainerNotFound")], SAS, ErrorKind::Invalid, "create the container"),
        (vec![refusal(409, "SnapshotsPresent")], SAS, ErrorKind::Denied, "snapshots"),
        (vec![refusal(409, "BlobImmutableDueToPolicy")], SAS, ErrorKind::Denied, "policy"),
        (vec![reply(307, &format!("location: {elsewhere}"), "")], SAS, ErrorKind::Invalid, "307"),
        (vec![String::new(); 2], SAS, ErrorKind::Unavailable, "connection"),
        (vec![], ("AZURE_STORAGE_TOKEN", "hunter22\n."), ErrorKind::Denied, "token"),
        (vec![], ("IDENTITY_ENDPOINT", identity.as_str()), ErrorKind::Denied, "source of credentials"),
    ] {
        let error = block_on(start(replies, &[credential]).0.get("a")).unwrap_err();
        assert!(error.kind == kind && error.cause.contains(cause) && !error.cause.contains(SECRET), "{error:?}");
    }
    assert!(redirected.try_recv().is_err());
}

#[test]
fn bad_variables_are_refused_by_name() {
    for (variable, cause) in [
        (("AZURE_STORAGE_ACCOUNT_NAME", "a/b"), "AZURE_STORAGE_ACCOUNT_NAME"),
        (("AZURE_STORAGE_ACCOUNT_KEY", "hunter22!"), "Base64"),
        (("AZURE_STORAGE_ENDPOINT", "http://127.0.0.1/?sig=hunter22"), "AZURE_STORAGE_ENDPOINT"),
        (("AZURE_STORAGE_CONNECTION_STRING", SECRET), "AccountName"),
        (("AZURE_STORAGE_ENCRYPTION_KEY", SECRET), "not supported"),
    ] {
        let error = open(options(&[("AZURE_STORAGE_ACCOUNT_NAME", "firn"), KEY, variable])).err().unwrap();
        assert!(error.cause.contains(cause) && !error.cause.contains(SECRET), "{error}");
    }
}

#[test]
fn a_connection_string_names_the_account_its_server_and_its_key() {
    let (url, requests) = serve(vec![ok("body")]);
    let text = format!("AccountName=firn;AccountKey={SECRET};BlobEndpoint={url}/firn/;");
    let store = open(options(&[("AZURE_STORAGE_CONNECTION_STRING", &text)])).unwrap();
    assert_eq!(block_on(store.size("a b")), Ok(4));
    let request = requests.recv().unwrap();
    assert!(request.starts_with("HEAD /firn/logs/node/a%20b ") && request.contains("SharedKey firn:"), "{request}");
}

#[test]
fn a_batch_is_only_done_when_each_of_its_deletes_is() {
    let batch =
        |answers: &[String]| ok(&answers.iter().map(|part| format!("--b\r\n\r\n{part}\r\n")).collect::<String>());
    let (gone, busy) = (refusal(404, "BlobNotFound"), refusal(503, "ServerBusy"));
    let (store, requests) = start(vec![batch(&[ok("")]), batch(&[ok(""), busy]), batch(&[gone, ok("")])], &[KEY]);
    let keys = ["a", "b"].map(str::to_owned);
    assert!(block_on(store.delete(&keys)).unwrap_err().cause.contains("ServerBusy"));
    assert_eq!(block_on(store.delete(&keys)), Ok(()));
    let request = requests.recv().unwrap();
    for each in ["\nAuthorization: SharedKey firn:", "\nContent-Length: 0\r", "\r\n\r\n\r\n--batch_"] {
        assert_eq!(request.matches(each).count(), keys.len(), "{request}");
    }
}

#[test]
fn a_block_that_landed_late_is_found_and_its_abort_spares_an_object_that_is_committed_meanwhile() {
    let listing = |blobs: &str| {
        ok(&format!("\u{feff}<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker /></EnumerationResults>"))
    };
    let blob = "<Blob><Name>node/a</Name><Properties><Content-Length>0</Content-Length></Properties></Blob>";
    // The name is "up-1-0".
    let blocks =
        ok("<BlockList><UncommittedBlocks><Block><Name>dXAtMS0w</Name></Block></UncommittedBlocks></BlockList>");
    let (missing, exists) = (refusal(404, "BlobNotFound"), refusal(409, "BlobAlreadyExists"));
    let replies = vec![listing(""), listing(blob), blocks.clone(), missing.clone(), blocks, exists, missing];
    let (store, requests) = start(replies, &[KEY]);
    let upload = Upload { key: "a".to_owned(), id: "up".to_owned() };
    assert_eq!(block_on(store.list_uploads("a")).unwrap(), std::slice::from_ref(&upload));
    block_on(store.abort_upload(&upload)).unwrap();
    let requests: Vec<_> = requests.try_iter().collect();
    assert!(requests[5].contains("if-none-match: *"), "{requests:?}");
    assert!(requests[6].starts_with("DELETE /logs/node/.firn-store/a.up "), "{requests:?}");
}
