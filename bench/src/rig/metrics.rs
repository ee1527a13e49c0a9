//! A firn node's counters, by which a row checks that it measured what it claims to.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::Result;

pub struct Metrics(String);

impl Metrics {
    pub(super) fn scrape(address: SocketAddr) -> Result<Self> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        let mut text = String::new();
        stream.read_to_string(&mut text)?;
        Ok(Self(text))
    }

    /// `series` is a name with its labels, as the node prints it.
    pub fn get(&self, series: &str) -> Result<f64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok());
        Ok(value.ok_or_else(|| format!("the node has no metric {series}"))?)
    }

    pub fn since(&self, earlier: &Self, series: &str) -> Result<f64> {
        Ok(self.get(series)? - earlier.get(series)?)
    }

    /// Fails unless nearly all of `read_bytes` were served from `source`.
    pub fn confirm_source(&self, earlier: &Self, source: &str, read_bytes: u64) -> Result<()> {
        let served_bytes = self.since(earlier, &format!("firn_read_bytes_total{{source=\"{source}\"}}"))?;
        if read_bytes == 0 || served_bytes < 0.98 * read_bytes as f64 {
            return Err(format!("the source of only {served_bytes} of {read_bytes} bytes was `{source}`").into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_is_found_by_its_whole_name() {
        let metrics = Metrics("# HELP a_b text\na_b_total 7\na_b 2.5\n".into());
        assert_eq!(metrics.get("a_b").unwrap(), 2.5);
        assert!(metrics.get("a").is_err());
    }

    #[test]
    fn bytes_from_another_source_or_an_earlier_time_confirm_nothing() {
        let disk = |bytes| Metrics(format!("firn_read_bytes_total{{source=\"disk\"}} {bytes}\n"));
        assert!(disk(1500).confirm_source(&disk(500), "disk", 1000).is_ok());
        assert!(disk(1400).confirm_source(&disk(500), "disk", 1000).is_err());
        assert!(disk(500).confirm_source(&disk(500), "disk", 0).is_err());
    }
}
