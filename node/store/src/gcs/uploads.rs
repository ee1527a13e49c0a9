//! Multipart uploads: each part is a temporary object, and completing composes them.
//!
//! The temporary objects of a key are named `<key>.upload/.firn-store/<id>/<piece>`. No key can be named so, and every
//! prefix of the key covers them. An upload is open for as long as its marker exists. The marker is deleted first, and
//! whatever outlasts it is still listed as an upload, so that an abort can finish the job.

use std::collections::HashMap;

use bytes::Bytes;

use super::api::{Api, Placement};
use super::resource::Contents;
use crate::error::{ErrorKind, Failure, Operation, Outcome};
use crate::key::RESERVED;
use crate::metrics::Ending;
use crate::watchdog::Watchdog;
use crate::{DatedUploads, Part, Upload};

const MARKER: &str = "open";
const MAX_COMPOSE_SOURCES: usize = 32;

fn separator() -> String {
    format!(".upload/{RESERVED}/")
}

fn folder(upload: &Upload) -> String {
    format!("{}{}{}/", upload.key, separator(), upload.id)
}

fn piece(upload: &Upload, name: impl std::fmt::Display) -> String {
    format!("{}{name}", folder(upload))
}

/// The upload that an object is a piece of, if it is a temporary one.
fn owner(name: &str) -> Option<Upload> {
    let (before, after) = name.split_once(&separator())?;
    Some(Upload { key: before.to_owned(), id: after.split_once('/')?.0.to_owned() })
}

pub(super) async fn begin(api: &Api, key: String, watchdog: &Watchdog) -> Outcome<Upload> {
    let upload = Upload { key, id: format!("{:032x}", fastrand::u128(..)) };
    api.insert(&piece(&upload, MARKER), Vec::new(), Placement::Temporary, watchdog).await?;
    Ok(upload)
}

pub(super) async fn put_part(
    api: &Api,
    upload: &Upload,
    number: u32,
    body: Vec<Bytes>,
    watchdog: &Watchdog,
) -> Outcome<Part> {
    let name = piece(upload, number);
    let stored = api.insert(&name, body, Placement::Temporary, watchdog).await?;
    let Contents { size_bytes, crc32c } = stored.contents()?;
    // Asked afterwards: an abort either finds this part, or has deleted the marker by now.
    watchdog.go_on(Ending::Ok, Operation::Size);
    match api.describe(&piece(upload, MARKER), watchdog).await {
        Err(failure) if failure.kind == ErrorKind::NotFound => {
            watchdog.go_on(Ending::NotFound, Operation::Delete);
            api.delete(vec![name], watchdog).await.and(Err(Failure::no_upload()))
        }
        marker => marker.map(|_| Part { number, tag: String::new(), size_bytes, crc32c }),
    }
}

pub(super) async fn complete(api: &Api, upload: &Upload, parts: &[Part], watchdog: &Watchdog) -> Outcome<()> {
    watchdog.begin_with(Operation::ListUploads);
    let mut stored = HashMap::new();
    api.list_all(&folder(upload), watchdog, |object| drop(stored.insert(object.name.clone(), object))).await?;
    if !stored.contains_key(&piece(upload, MARKER)) {
        // An earlier attempt may have got halfway through clearing up.
        return sweep(api, stored.into_keys().collect(), watchdog).await.and(Err(Failure::no_upload()));
    }
    let mut sources = Vec::new();
    for &Part { number, size_bytes, crc32c, .. } in parts {
        let (name, contents) = (piece(upload, number), Contents { size_bytes, crc32c });
        if stored.get(&name).map(|object| object.contents()).transpose()? != Some(contents) {
            return Err(Failure::invalid(format!("part {number} is not the one that its receipt is for")));
        }
        sources.push((name, contents));
    }
    let mut joins = 0;
    while sources.len() > MAX_COMPOSE_SOURCES {
        let mut joined = Vec::new();
        for group in sources.chunks(MAX_COMPOSE_SOURCES) {
            joins += 1;
            let name = piece(upload, format_args!("joined-{joins}"));
            joined.push((name.clone(), compose(api, &name, group, watchdog).await?));
        }
        sources = joined;
    }
    compose(api, &upload.key, &sources, watchdog).await?;
    watchdog.go_on(Ending::Ok, Operation::AbortUpload);
    abort(api, upload, watchdog).await
}

async fn compose(api: &Api, name: &str, sources: &[(String, Contents)], watchdog: &Watchdog) -> Outcome<Contents> {
    let whole = sources.iter().fold(Contents::default(), |whole, (_, next)| whole.followed_by(*next));
    watchdog.go_on(Ending::Ok, Operation::CompleteUpload);
    api.compose(name, &Vec::from_iter(sources.iter().map(|(name, _)| name.as_str())), whole, watchdog).await?;
    Ok(whole)
}

pub(super) async fn abort(api: &Api, upload: &Upload, watchdog: &Watchdog) -> Outcome<()> {
    api.delete(vec![piece(upload, MARKER)], watchdog).await?;
    watchdog.go_on(Ending::Ok, Operation::ListUploads);
    let mut names = Vec::new();
    api.list_all(&folder(upload), watchdog, |object| names.push(object.name)).await?;
    sweep(api, names, watchdog).await
}

async fn sweep(api: &Api, names: Vec<String>, watchdog: &Watchdog) -> Outcome<()> {
    if !names.is_empty() {
        watchdog.go_on(Ending::Ok, Operation::Delete);
    }
    api.delete(names, watchdog).await
}

pub(super) async fn list(api: &Api, prefix: &str, watchdog: &Watchdog) -> Outcome<DatedUploads> {
    let mut uploads = DatedUploads::new();
    api.list_all(prefix, watchdog, |object| {
        if let Some(upload) = owner(&object.name) {
            let modified_ms = object.modified_ms().ok();
            uploads.entry(upload).and_modify(|begun_ms| *begun_ms = modified_ms.min(*begun_ms)).or_insert(modified_ms);
        }
    })
    .await?;
    Ok(uploads.into_iter().filter(|(upload, _)| upload.key.starts_with(prefix)).collect())
}
