//! What the simulated bucket never answers, against a server that gives scripted replies.

#![cfg(feature = "clouds")]

mod scripted;

use std::sync::Arc;

use firn_store::{Options, S3Access, Store};
use futures_lite::future::block_on;

fn start(listing: &str) -> Arc<dyn Store> {
    let body = format!("<ListBucketResult>{listing}</ListBucketResult>");
    let (endpoint, _) = scripted::serve(vec![scripted::reply(200, "content-type: application/xml", &body)]);
    let [region, access_key, secret_key] = ["us-east-1", "access", "secret"].map(str::to_owned);
    let mut options = Options { s3: Some(S3Access { endpoint, region, access_key, secret_key }), ..Options::default() };
    options.settings.request_attempts = 1;
    firn_store::open(&"s3://logs/node".parse().unwrap(), options).unwrap()
}

#[test]
fn a_listing_does_not_go_in_a_circle() {
    let store = start("<IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>");
    let error = block_on(store.list("", Some("more"))).unwrap_err();
    assert!(error.cause.contains("a new page token"), "{error}");
}

#[test]
fn a_listing_holds_only_keys_that_can_be_deleted() {
    let entry = |key: &str| {
        let time = "<LastModified>2024-01-01T00:00:00Z</LastModified>";
        format!("<Contents><Key>node/{key}</Key>{time}<Size>1</Size></Contents>")
    };
    let store = start(&["", ".firn-store/locks/1", "a/", "a//b", "a/c"].map(entry).concat());
    let keys = Vec::from_iter(block_on(store.list_all("")).unwrap().into_iter().map(|entry| entry.key));
    assert_eq!(keys, ["a/c"]);
}
