//! The node's bucket, as the admin port compares it with what an offload policy names.

use firn_admin::Bucket;
use firn_store::{Location, S3Access};

pub fn describe(remote: &Location, access: Option<&S3Access>) -> Bucket {
    match remote {
        Location::Directory(_) => Bucket::Directory(remote.to_string()),
        Location::S3 { bucket, .. } => describe_s3(bucket, access),
        Location::Gcs { bucket, .. } => Bucket::Gcs { name: bucket.clone() },
        Location::Azure { container, .. } => Bucket::Azure { name: container.clone() },
    }
}

fn describe_s3(bucket: &str, access: Option<&S3Access>) -> Bucket {
    let stated = |names: [&str; 2]| names.into_iter().find_map(|name| std::env::var(name).ok());
    let (endpoint, region) = match access {
        Some(access) => (Some(access.endpoint.clone()), Some(access.region.clone())),
        None => (stated(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]), stated(["AWS_REGION", "AWS_DEFAULT_REGION"])),
    };
    Bucket::S3 { name: bucket.to_owned(), endpoint, region }
}
