use firn_settings::{Kind, Value};

/// One of the node's listeners.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Port {
    Kafka,
    Pulsar,
    Admin,
}

firn_settings::words!(Port: "kafka" = Port::Kafka, "pulsar" = Port::Pulsar, "admin" = Port::Admin);

#[derive(Clone, Debug, Eq, PartialEq)]
struct Ports(Vec<Port>);

impl Value for Ports {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, String> {
        let ports = text.split(',').map(Port::parse).collect::<Result<_, _>>();
        ports.map(Self).map_err(|_| "some of kafka, pulsar and admin, between commas".to_owned())
    }

    fn show(&self) -> String {
        Vec::from_iter(self.0.iter().map(Port::show)).join(",")
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ClientCertificates {
    Optional,
    Required,
}

firn_settings::words!(
    ClientCertificates: "optional" = ClientCertificates::Optional, "required" = ClientCertificates::Required
);

firn_settings::settings! {
    /// TLS on the listeners.
    pub struct TlsSettings {
        /// A PEM file with the node's certificate, and then the rest of its chain. It turns TLS on.
        #[setting(key = "tls.certificate.file", default = "")]
        pub certificate: String,
        /// A PEM file with that certificate's private key.
        #[setting(key = "tls.key.file", default = "")]
        pub key: String,
        /// The listeners that use TLS, if there is a certificate.
        #[setting(key = "tls.listeners", default = "kafka,pulsar,admin")]
        ports: Ports,
        /// A PEM file of the authorities that sign clients' certificates. Without it, clients are not asked for one.
        #[setting(key = "tls.client.ca.file", default = "")]
        pub client_authorities: String,
        /// Whether a certificate from one of those authorities is `optional` or `required`.
        #[setting(key = "tls.client.certificates", default = "optional")]
        pub client_certificates: ClientCertificates,
    }
}

impl TlsSettings {
    pub fn covers(&self, port: Port) -> bool {
        !self.certificate.is_empty() && self.ports.0.contains(&port)
    }

    pub fn requires_certificate(&self, port: Port) -> bool {
        self.covers(port) && self.client_certificates == ClientCertificates::Required
    }

    /// Refuses half a set-up, which would leave the node more open than its operator thinks.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.certificate.is_empty() != self.key.is_empty() {
            Err("tls.certificate.file and tls.key.file go together: give both")
        } else if self.certificate.is_empty() && *self != Self::default() {
            Err("the other tls settings need tls.certificate.file and tls.key.file: give them too")
        } else if self.client_certificates == ClientCertificates::Required && self.client_authorities.is_empty() {
            Err("tls.client.certificates=required needs tls.client.ca.file: give it too")
        } else {
            Ok(())
        }
    }
}
