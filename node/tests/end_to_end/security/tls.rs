//! TLS: the data path, clients' certificates, and new files under a running node.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use firn_kafka_wire::api_versions::ApiVersionsRequest;
use firn_kafka_wire::metadata::MetadataRequest;
use firn_kafka_wire::{ErrorCode, encode_request};
use firn_pulsar_wire::{Command, Lookup};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ClientConfig;

use super::{Guarded, PASSWORD, connect};
use crate::rig::{Client, Home, Wire, eventually, firn, require};

const SERVER: [&str; 3] =
    ["tls.certificate.file=localhost.pem", "tls.key.file=localhost.key", "tls.listeners=kafka,pulsar"];

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    directory: PathBuf,
    file: PathBuf,
}

impl Authority {
    /// Writes `<name>.pem`.
    fn new(home: &Home, name: &str) -> Self {
        let mut wanted = CertificateParams::default();
        wanted.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        wanted.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(wanted, KeyPair::generate().unwrap()).unwrap();
        let (directory, file) = (home.directory.path().to_owned(), home.directory.path().join(format!("{name}.pem")));
        fs::write(&file, issuer.pem()).unwrap();
        Self { issuer, directory, file }
    }

    /// Writes `<name>.pem` and `<name>.key`.
    fn issue(&self, name: &str) -> [PathBuf; 2] {
        let (mut wanted, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        wanted.distinguished_name.push(DnType::CommonName, name);
        let contents = [("pem", wanted.signed_by(&key, &self.issuer).unwrap().pem()), ("key", key.serialize_pem())];
        contents.map(|(ending, text)| {
            let path = self.directory.join(format!("{name}.{ending}"));
            fs::write(&path, text).unwrap();
            path
        })
    }

    /// For a client that trusts this authority alone.
    fn client(&self, identity: Option<&[PathBuf; 2]>) -> Arc<ClientConfig> {
        firn_tls::client_config(Some(&self.file), identity.map(|[chain, key]| [chain.as_path(), key])).unwrap()
    }
}

fn secured() -> (Home, Authority) {
    let home = Home::new();
    let authority = Authority::new(&home, "ca");
    authority.issue("localhost");
    (home, authority)
}

fn is_served(wire: &mut Wire) -> bool {
    wire.kafka(12, &MetadataRequest::default()).is_ok()
}

#[test]
fn records_of_any_size_and_requests_in_a_row_pass_unchanged() {
    let (home, authority) = secured();
    let node = home.start_with(&SERVER);
    let mut client = Client(Wire::tls(&node.kafka, authority.client(None)));
    client.create_tiered_topic(1, 64 << 20);
    let mut random = fastrand::Rng::with_seed(1);
    let sizes = [0, 1, 900, 16_300, 16_384, 40_000, 1_000_000, 5, 300_000].into_iter().cycle().take(36);
    let values = Vec::from_iter(sizes.map(|size| Vec::from_iter((0..size).map(|_| random.u8(..)))));
    for value in &values {
        let mut batch = firn_records::BatchBuilder::new(firn_records::Codec::None);
        batch.push(firn_io::wall_ms(), None, Some(value), &[]);
        client.produce(0, batch.finish()).unwrap();
    }
    let mut found = Vec::new();
    while found.len() < values.len() {
        found.extend(client.fetch(0, found.len() as u64, 8 << 20).into_iter().map(|(_, value)| value));
    }
    assert!(found == values);

    let request = encode_request(0, 0, "test", &ApiVersionsRequest::default()).unwrap().to_bytes();
    client.0.0.write_all(&request.repeat(3000)).unwrap();
    assert!((0..3000).all(|_| client.0.exchange(&[]).is_ok()));
}

#[test]
fn clients_are_sent_back_to_the_name_that_they_asked_for_and_plain_ones_away() {
    let (home, authority) = secured();
    let node = home.start_with(&SERVER);
    let reply = Wire::tls(&node.kafka, authority.client(None)).kafka(12, &MetadataRequest::default()).unwrap();
    assert_eq!(reply.brokers[0].host, "localhost");
    let mut pulsar = Wire::tls(&node.pulsar, authority.client(None));
    pulsar.pulsar(connect("none", "")).unwrap();
    let reply = pulsar.pulsar(Lookup { topic: "t".into(), ..Default::default() }).unwrap();
    let expected = Some(node.pulsar.replace("127.0.0.1", "pulsar+ssl://localhost"));
    assert!(matches!(&reply, Command::LookupResponse(it) if it.broker_service_url_tls == expected), "{reply:?}");

    assert!(!is_served(&mut Wire::plain(&node.kafka)));
    let mut endless = Wire::plain(&node.kafka);
    let _ = endless.0.write_all(&[&[22, 3, 1, 64, 0, 1, 0, 255, 0][..], &[0; 16_380]].concat());
    endless.assert_closed();
    node.await_closes("tls", 2);
}

#[test]
fn a_certificate_signs_its_user_in_if_the_right_authority_made_it() {
    let (home, authority) = secured();
    let (forged, unknown) = (Authority::new(&home, "other").issue("admin"), authority.issue("nobody"));
    let guarded = Guarded::start_in(home, &[&SERVER[..], &["tls.client.ca.file=ca.pem"]].concat());
    guarded.add_user("ada", &[]);
    let (ada, open) = (authority.issue("ada"), |identity| Wire::tls(&guarded.node.kafka, authority.client(identity)));
    let served = [Some(&ada), Some(&unknown), Some(&forged), None].map(|identity| is_served(&mut open(identity)));
    assert_eq!(served, [true, false, false, false]);
    for identity in [Some(&ada), Some(&unknown), None] {
        assert_eq!(open(identity).sign_in_plainly("admin", PASSWORD).unwrap(), ErrorCode::NONE);
    }
    let reply = Wire::tls(&guarded.node.pulsar, authority.client(Some(&ada))).pulsar(connect("tls", "")).unwrap();
    assert!(matches!(reply, Command::Connected(_)), "{reply:?}");
}

#[test]
fn a_required_certificate_keeps_others_off_every_listener() {
    let (home, authority) = secured();
    let ada = authority.issue("ada");
    let node =
        home.start_with(&[SERVER[0], SERVER[1], "tls.client.ca.file=ca.pem", "tls.client.certificates=required"]);
    for identity in [None, Some(&ada)] {
        assert_eq!(is_served(&mut Wire::tls(&node.kafka, authority.client(identity))), identity.is_some());
        let connected = Wire::tls(&node.pulsar, authority.client(identity)).pulsar(connect("tls", ""));
        assert_eq!(connected.is_ok(), identity.is_some());
        let mut command = firn("topic");
        command.args(["list", "--admin", &node.admin.replace("127.0.0.1", "https://localhost"), "--ca-file", "ca.pem"]);
        command.args(identity.into_iter().flat_map(|_| ["--certificate-file", "ada.pem", "--key-file", "ada.key"]));
        assert_eq!(command.current_dir(&home.directory).output().unwrap().status.success(), identity.is_some());
    }
}

#[test]
fn new_files_serve_new_connections_and_bad_ones_change_nothing() {
    let (home, old) = secured();
    let node = home.start_with(&SERVER);
    let is_trusted_by = |authority: &Authority| is_served(&mut Wire::tls(&node.kafka, authority.client(None)));
    let mut open = Wire::tls(&node.kafka, old.client(None));
    assert!(is_served(&mut open));
    fs::write(home.directory.path().join("localhost.key"), KeyPair::generate().unwrap().serialize_pem()).unwrap();
    eventually(|| require(node.metric("firn_tls_stale") == 1, "the wrong key is not noticed"));
    assert!(is_trusted_by(&old) && node.child.stderr().contains("localhost.key"));

    let new = Authority::new(&home, "new");
    new.issue("localhost");
    eventually(|| require(is_trusted_by(&new) && node.metric("firn_tls_stale") == 0, "the new files are not used"));
    assert!(!is_trusted_by(&old) && is_served(&mut open));
    assert!(node.metric("firn_tls_certificate_expiry_timestamp_seconds") > firn_io::wall_ms() as u64 / 1000);
}
