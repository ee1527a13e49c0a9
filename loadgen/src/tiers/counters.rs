//! Reads a firn node's own account of where bytes came from.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use firn_credentials::Secret;
use rustls::{ClientConfig, StreamOwned};

use crate::client::{open_stream, shake_hands};
use crate::error::require;
use crate::{Error, Target};

const PAGE_BYTES_MAX: u64 = 16 << 20;

/// Where a node served bytes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    TailCache,
    Disk,
    ChunkCache,
    Bucket,
    DiskCache,
}

impl Source {
    pub const ALL: [Self; 5] = [Self::TailCache, Self::Disk, Self::ChunkCache, Self::Bucket, Self::DiskCache];

    /// The value of the metrics' `source` label.
    pub fn label(self) -> &'static str {
        match self {
            Self::TailCache => "tail_cache",
            Self::Disk => "disk",
            Self::ChunkCache => "chunk_cache",
            Self::Bucket => "bucket",
            Self::DiskCache => "disk_cache",
        }
    }
}

/// A node's byte counters, or their growth over some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub append_bytes: u64,
    /// Indexed by [`Source`].
    pub read_bytes: [u64; 5],
}

impl Counters {
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            append_bytes: self.append_bytes.saturating_sub(earlier.append_bytes),
            read_bytes: std::array::from_fn(|index| self.read_bytes[index].saturating_sub(earlier.read_bytes[index])),
        }
    }
}

/// What one shard, and so one partition, can cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    pub tail_bytes: u64,
    pub chunk_bytes: u64,
}

/// The metrics page of a node.
pub struct MetricsPage {
    address: String,
    path: String,
    tls: Option<Arc<ClientConfig>>,
    /// The value of that header.
    authorization: Option<Secret>,
    timeout: Duration,
}

impl MetricsPage {
    /// Takes `http://HOST:PORT/metrics` or the same with `https`; `http://` and the path may be left out.
    pub fn new(url: &str, target: &Target) -> Result<Self, Error> {
        require(!url.contains('@'), "--metrics takes no user or password in its URL: give --user")?;
        let encrypted = url.strip_prefix("https://");
        let rest = encrypted.or_else(|| url.strip_prefix("http://")).unwrap_or(url);
        if rest.contains("://") || !rest.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::CannotRun(format!("--metrics takes http[s]://HOST:PORT/metrics, not {url:?}")));
        }
        let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
        let path = if path.is_empty() { "metrics" } else { path };
        let credentials = &target.credentials;
        Ok(Self {
            address: address.to_owned(),
            path: path.to_owned(),
            tls: encrypted.map(|_| credentials.tls()).transpose().map_err(Error::CannotRun)?,
            authorization: credentials.authorization(),
            timeout: target.timeout.duration(),
        })
    }

    /// Also checks that the counters are there, so that a wrong page is refused before anything is written.
    pub fn caches(&self) -> Result<Caches, Error> {
        self.read(|page| parse_counters(page).and_then(|_| parse_caches(page))).map_err(Error::CannotRun)
    }

    pub fn counters(&self) -> Result<Counters, Error> {
        self.read(parse_counters).map_err(Error::Failed)
    }

    fn read<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
        let parsed = self.get().map_err(|error| error.to_string()).and_then(|page| parse(&page));
        let Self { address, path, tls, .. } = self;
        let scheme = if tls.is_some() { "https" } else { "http" };
        parsed.map_err(|why| format!("cannot read a firn node's metrics at {scheme}://{address}/{path}: {why}"))
    }

    fn get(&self) -> io::Result<String> {
        let mut stream = open_stream(&self.address, self.timeout)?;
        match &self.tls {
            Some(config) => {
                let tls = shake_hands(&mut stream, &self.address, config)?;
                self.get_through(StreamOwned::new(tls, stream))
            }
            None => self.get_through(stream),
        }
    }

    fn get_through(&self, mut stream: impl Read + Write) -> io::Result<String> {
        let Self { address, path, authorization, timeout, .. } = self;
        let header = authorization.as_ref().map(|value| format!("Authorization: {}\r\n", value.0)).unwrap_or_default();
        // HTTP/1.0, so that the body is not chunked and ends with the connection.
        stream.write_all(format!("GET /{path} HTTP/1.0\r\nHost: {address}\r\n{header}\r\n").as_bytes())?;
        let mut reply = Vec::new();
        match stream.take(PAGE_BYTES_MAX).read_to_end(&mut reply) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return Err(io::Error::other(format!("no answer in {timeout:?}")));
            }
            // A server may close the connection without ending TLS first.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
            _ => {}
        }
        let reply = String::from_utf8_lossy(&reply);
        match (reply.split(' ').nth(1).and_then(|status| status.parse::<u16>().ok()), reply.split_once("\r\n\r\n")) {
            (Some(200), Some((_, body))) => Ok(body.to_owned()),
            (Some(status @ (401 | 403)), Some(_)) => {
                Err(io::Error::other(format!("HTTP status {status}; sign in as a user who may read them")))
            }
            (Some(status), Some(_)) => Err(io::Error::other(format!("HTTP status {status}"))),
            _ => Err(io::Error::other("the answer is not HTTP; name the node's admin port")),
        }
    }
}

fn parse_counters(page: &str) -> Result<Counters, String> {
    let mut read_bytes = [0; 5];
    for source in Source::ALL {
        read_bytes[source as usize] = sum(page, "firn_read_bytes_total", &format!("source=\"{}\"", source.label()))?;
    }
    Ok(Counters { append_bytes: sum(page, "firn_append_bytes_total", "")?, read_bytes })
}

fn parse_caches(page: &str) -> Result<Caches, String> {
    let shards = sum(page, "firn_shards", "")?.max(1);
    Ok(Caches {
        tail_bytes: sum(page, "firn_tail_cache_capacity_bytes", "")? / shards,
        chunk_bytes: sum(page, "firn_chunk_cache_capacity_bytes", "")? / shards,
    })
}

/// Adds up the series of `name` whose labels include `label`.
fn sum(page: &str, name: &str, label: &str) -> Result<u64, String> {
    let value = |line: &str| {
        let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
        let wanted = (labels.is_empty() || labels.starts_with('{')) && labels.contains(label);
        value.parse::<u64>().ok().filter(|_| wanted)
    };
    page.lines().filter_map(value).reduce(u64::saturating_add).ok_or_else(|| format!("it has no {name}{{{label}}}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "# HELP firn_shards 9\nfirn_shards 2\nfirn_shards_idle 7\nfirn_append_bytes_total 5\n\
        firn_tail_cache_capacity_bytes 100\nfirn_chunk_cache_capacity_bytes 60\n\
        firn_read_bytes_total{source=\"bucket\"} 4\nfirn_read_bytes_total{source=\"chunk_cache\"} 3\n\
        firn_read_bytes_total{source=\"disk_cache\"} 6\n\
        firn_read_bytes_total{source=\"disk\"} 2\nfirn_read_bytes_total{source=\"tail_cache\"} 1\n";

    #[test]
    fn counters_are_read_by_source_and_caches_by_shard() {
        assert_eq!(parse_counters(PAGE), Ok(Counters { append_bytes: 5, read_bytes: [1, 2, 3, 4, 6] }));
        assert_eq!(parse_caches(PAGE), Ok(Caches { tail_bytes: 50, chunk_bytes: 30 }));
    }

    #[test]
    fn a_missing_counter_is_named_and_not_taken_for_zero() {
        let error = parse_counters(&PAGE.replace("disk", "other")).unwrap_err();
        assert_eq!(error, "it has no firn_read_bytes_total{source=\"disk\"}");
    }
}
