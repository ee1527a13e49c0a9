use firn_settings::Millis;

firn_settings::settings! {
    /// Sign-in, for all three listeners.
    pub struct AuthSettings {
        /// Whether every client must sign in as a user, and may do only what that user is granted.
        #[setting(key = "auth.enable", default = "false")]
        pub is_enabled: bool,
        /// A file with a password. Each start gives it to the user `admin`, who may do everything.
        #[setting(key = "auth.admin.password.file", default = "")]
        pub admin_password_file: String,
        /// Whether a listener may be beyond loopback although its clients need not sign in or show a certificate.
        #[setting(key = "auth.allow.anonymous", default = "false")]
        pub allows_anonymous: bool,
        /// How long a Kafka or Pulsar client has for the TLS handshake and for signing in.
        #[setting(key = "auth.timeout.ms", default = "10s", range = "10..")]
        pub timeout: Millis,
    }
}
