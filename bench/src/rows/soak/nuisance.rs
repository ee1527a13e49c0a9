//! Clients that come and go, and bad requests. They run only while the node is up, so no error is excused.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::crew::{Crew, Job};
use super::topic::Topic;
use crate::Result;
use crate::rig::{Broker, Metrics, PulsarClient, Server, wait};

const ROUND_PAUSE: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Nuisance {
    pub visits: AtomicU64,
    pub bad_requests: AtomicU64,
}

struct BadRequests {
    malformed: Vec<u8>,
    oversized: Vec<u8>,
    half: Vec<u8>,
}

impl BadRequests {
    /// For Kafka's and Pulsar's ports, where a request begins with its size.
    fn framed() -> Self {
        let frame = |size_bytes: u32, body: &[u8]| [size_bytes.to_be_bytes().as_slice(), body].concat();
        Self {
            // To Kafka a Produce whose client id runs past its end, and to Pulsar a command without a type.
            malformed: frame(10, &[0, 0, 0, 3, 0, 0, 0, 0, 0x7f, 0xff]),
            oversized: frame(1 << 30, &[0; 2048]),
            half: frame(4096, &[0; 2048]),
        }
    }

    fn http() -> Self {
        let half = b"GET /ready HTTP/1.1\r\nHost: localhost\r\nPadding: ".to_vec();
        let oversized = [half.as_slice(), &[b'x'; 32 << 10]].concat();
        Self { malformed: b"no request\r\n\r\n".to_vec(), oversized, half }
    }
}

impl Nuisance {
    pub fn jobs<'a>(&'a self, server: &Server, topics: &'a [Topic]) -> Vec<Job<'a>> {
        let (kafka, pulsar, admin) = (server.address, server.pulsar_address(), server.admin_address());
        let mut jobs =
            vec![Job::new("a passing client".to_owned(), move |crew| self.churn(crew, topics, kafka, pulsar))];
        let ports = [
            ("Kafka", kafka, BadRequests::framed()),
            ("Pulsar", pulsar, BadRequests::framed()),
            ("admin", admin, BadRequests::http()),
        ];
        for (port, address, requests) in ports {
            let name = format!("a bad request to the {port} port");
            jobs.push(Job::new(name, move |crew| self.misbehave(crew, address, &requests)));
        }
        jobs
    }

    /// Fails unless the node took each kind of bad request for what it was meant to be.
    pub fn confirm(metrics: &Metrics) -> Result<()> {
        for protocol in ["kafka", "pulsar"] {
            for reason in ["malformed", "too_large", "half_sent"] {
                if metrics.get(&format!("firn_{protocol}_closes_total{{reason=\"{reason}\"}}"))? < 1.0 {
                    return Err(format!("the node closed no {protocol} connection as {reason}").into());
                }
            }
        }
        Ok(())
    }

    fn churn(&self, crew: &Crew, topics: &[Topic], kafka: SocketAddr, pulsar: SocketAddr) -> Result<()> {
        for topic in topics.iter().cycle().take_while(|_| crew.is_wanted()) {
            let acknowledged = topic.acknowledged();
            let end = Broker::connect_plain(kafka)?.records(topic.name, 1)?;
            if end < acknowledged {
                return Err(
                    format!("{} ends at {end}, and {acknowledged} records were acknowledged", topic.name).into()
                );
            }
            let name = format!("visit-{}", self.visits.fetch_add(1, Ordering::Relaxed));
            let client = PulsarClient::connect(pulsar)?.with_producer(topic.name, &name)?;
            // It leaves with a message unacknowledged.
            client.with_consumer(topic.name, &name, false)?.receive()?;
            wait::pause(ROUND_PAUSE)?;
        }
        Ok(())
    }

    fn misbehave(&self, crew: &Crew, address: SocketAddr, requests: &BadRequests) -> Result<()> {
        let send = |request: &[u8]| -> Result<TcpStream> {
            let mut stream = TcpStream::connect(address)?;
            stream.write_all(request)?;
            self.bad_requests.fetch_add(1, Ordering::Relaxed);
            Ok(stream)
        };
        while crew.is_wanted() {
            let (mut waiting, sent_at) = (send(&requests.half)?, Instant::now());
            while crew.is_wanted() && !is_refused_within(&mut waiting, ROUND_PAUSE)? {
                drop(send(&requests.half)?);
                let is_in_time = is_refused_within(&mut send(&requests.malformed)?, PATIENCE)?
                    && is_refused_within(&mut send(&requests.oversized)?, PATIENCE)?
                    && sent_at.elapsed() < PATIENCE;
                if !is_in_time {
                    return Err(format!("its connection was still open after {PATIENCE:?}").into());
                }
            }
        }
        Ok(())
    }
}

/// Whether the node closes the connection in that time. It may answer first, but only with HTTP's 4xx.
fn is_refused_within(stream: &mut TcpStream, time: Duration) -> Result<bool> {
    stream.set_read_timeout(Some(time))?;
    let mut answer = Vec::new();
    let is_open = stream.read_to_end(&mut answer).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    if !answer.is_empty() && !answer.starts_with(b"HTTP/1.1 4") {
        return Err(format!("it was answered with {:?}", String::from_utf8_lossy(&answer)).into());
    }
    Ok(!is_open)
}
