//! Sign-in, grants and TLS, on all three listeners.

mod admin_routes;
mod kafka_apis;
mod pulsar_commands;
mod sign_in;
mod tls;

use std::fs;
use std::process::Output;

use firn_kafka_wire::ErrorCode;
use firn_pulsar_wire::{Command, Connect};
use serde_json::{Value, json};

use crate::rig::{Home, Node, Wire, firn, http};

/// Every user's.
const PASSWORD: &str = "correct horse";

/// A node that requires sign-in, and the user `admin`.
struct Guarded {
    node: Node,
    home: Home,
    token: String,
}

impl Guarded {
    fn start(settings: &[&str]) -> Self {
        Self::start_in(Home::new(), settings)
    }

    fn start_in(home: Home, settings: &[&str]) -> Self {
        fs::write(home.directory.path().join("password"), format!("{PASSWORD}\n")).unwrap();
        let node = home.start_with(&[&["auth.enable=true", "auth.admin.password.file=password"], settings].concat());
        let mut this = Self { node, home, token: String::new() };
        let output = this.firn(&["user", "alter", "admin", "--new-token", "--json"], "admin");
        this.token = serde_json::from_slice::<Value>(&output.stdout).unwrap()["token"].as_str().unwrap().to_owned();
        this.node.admin_headers = format!("Authorization: Bearer {}\r\n", this.token);
        this
    }

    fn firn(&self, arguments: &[&str], user: &str) -> Output {
        let mut command = firn(arguments[0]);
        command.args(&arguments[1..]).args([
            "--admin",
            &self.node.admin,
            "--user",
            user,
            "--password-file",
            "password",
        ]);
        command.current_dir(&self.home.directory).output().unwrap()
    }

    /// `route` is a method and a path. Without a token the request is anonymous.
    fn request(&self, token: Option<&str>, route: &str, body: &str) -> (u16, String) {
        let header = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        http(&self.node.admin, &format!("{route} HTTP/1.1\r\n{header}Content-Length: {}\r\n\r\n{body}", body.len()))
    }

    #[track_caller]
    fn administer(&self, route: &str, body: Value) -> Value {
        let (status, reply) = self.request(Some(&self.token), route, &body.to_string());
        assert!(status < 300, "{route}: {status} {reply}");
        serde_json::from_str(&reply).unwrap_or_default()
    }

    /// Returns its token. It has no password, as hashing one is slow in a debug build.
    fn add_user(&self, name: &str, grant: &[&str]) -> String {
        let added = self.administer(&format!("PUT /api/v1/users/{name}"), json!({"grant": grant, "add_token": true}));
        added["token"].as_str().unwrap().to_owned()
    }

    fn give_password(&self, name: &str) {
        self.administer(&format!("PATCH /api/v1/users/{name}"), json!({"password": PASSWORD}));
    }

    fn kafka_as(&self, user: &str) -> Wire {
        let mut wire = Wire::plain(&self.node.kafka);
        assert_eq!(wire.sign_in_plainly(user, PASSWORD).unwrap(), ErrorCode::NONE);
        wire
    }

    fn pulsar_with(&self, token: &str) -> Wire {
        let mut wire = Wire::plain(&self.node.pulsar);
        assert!(matches!(wire.pulsar(connect("token", token)).unwrap(), Command::Connected(_)));
        wire
    }
}

fn connect(method: &str, secret: &str) -> Connect {
    let (auth_method_name, auth_data) = (Some(method.to_owned()), Some(secret.into()));
    Connect { protocol_version: 21, auth_method_name, auth_data, ..Default::default() }
}
