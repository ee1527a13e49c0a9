use std::path::PathBuf;
use std::sync::Arc;

use rustls::ClientConfig;

use crate::secret::Secret;

const USER: &str = "FIRN_USER";
const PASSWORD: &str = "FIRN_PASSWORD";
const TOKEN: &str = "FIRN_TOKEN";
const CA_FILE: &str = "FIRN_CA_FILE";
const CERTIFICATE_FILE: &str = "FIRN_CERTIFICATE_FILE";
const KEY_FILE: &str = "FIRN_KEY_FILE";
/// Every variable that is read here.
pub const VARIABLES: [&str; 6] = [USER, PASSWORD, TOKEN, CA_FILE, CERTIFICATE_FILE, KEY_FILE];

const HEADING: &str = "Signing in";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CredentialFlags {
    /// The user to sign in as; the password comes from --password-file, FIRN_PASSWORD or the terminal
    #[arg(long, global = true, value_name = "NAME", env = USER, help_heading = HEADING)]
    user: Option<String>,
    /// A file with that user's password; - is the standard input
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    password_file: Option<PathBuf>,
    /// A file with a token to sign in with [default: without --user, the token in FIRN_TOKEN]
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    token_file: Option<PathBuf>,
    /// The authorities to trust for TLS, as PEM [default: the host's]
    #[arg(long, global = true, value_name = "FILE", env = CA_FILE, help_heading = HEADING)]
    ca_file: Option<PathBuf>,
    /// A client certificate for TLS, as PEM
    #[arg(long, global = true, value_name = "FILE", env = CERTIFICATE_FILE, help_heading = HEADING)]
    certificate_file: Option<PathBuf>,
    /// That certificate's private key, as PEM
    #[arg(long, global = true, value_name = "FILE", env = KEY_FILE, help_heading = HEADING)]
    key_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub password: Secret,
}

#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub login: Option<Login>,
    pub token: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<[PathBuf; 2]>,
}

impl CredentialFlags {
    /// May ask on the terminal.
    pub fn load(&self) -> Result<Credentials, String> {
        let find = |file: &Option<PathBuf>, variable| match file {
            Some(path) => Secret::read(path).map(Some),
            None => Ok(Secret::from_variable(variable)),
        };
        let login = match self.user.clone().filter(|user| !user.is_empty()) {
            None if self.password_file.is_some() => return Err("--password-file needs --user".to_owned()),
            None => None,
            Some(user) => {
                let ask = || Secret::ask(&format!("Password of {user}: "));
                let password = find(&self.password_file, PASSWORD)?.or_else(ask);
                Some(Login { password: password.ok_or("--user needs --password-file or FIRN_PASSWORD")?, user })
            }
        };
        // A token that is left in the environment must not stand in for a user who is named.
        let token = find(&self.token_file, TOKEN)?.filter(|_| login.is_none() || self.token_file.is_some());
        let identity = match (&self.certificate_file, &self.key_file) {
            (Some(certificate), Some(key)) => Some([certificate.clone(), key.clone()]),
            (None, None) => None,
            _ => return Err("--certificate-file and --key-file go together: give both".to_owned()),
        };
        Ok(Credentials { login, token, ca_file: self.ca_file.clone(), identity })
    }
}

impl Credentials {
    /// The value of HTTP's `Authorization` header. A token goes before a password.
    pub fn authorization(&self) -> Option<Secret> {
        let basic = |Login { user, password }: &Login| {
            format!("Basic {}", base64_simd::STANDARD.encode_to_string(format!("{user}:{}", password.0)))
        };
        let bearer = self.token.as_ref().map(|token| format!("Bearer {}", token.0));
        bearer.or_else(|| self.login.as_ref().map(basic)).map(Secret)
    }

    /// Reads the files.
    pub fn tls(&self) -> Result<Arc<ClientConfig>, String> {
        let identity = self.identity.as_ref().map(|[certificate, key]| [certificate.as_path(), key]);
        firn_tls::client_config(self.ca_file.as_deref(), identity).map_err(|error| error.to_string())
    }
}
