//! Prints lines as they come, as text or as one JSON document.

use std::io::{self, BufWriter, ErrorKind, Stdout, Write};

use firn_log::{Line, Value};
use serde_json::json;

use crate::failure::Failure;
use crate::report::printed;

pub struct Output {
    writer: BufWriter<Stdout>,
    is_json: bool,
    lines: u64,
    damaged: u64,
    outcome: io::Result<()>,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self { writer: BufWriter::new(io::stdout()), is_json, lines: 0, damaged: 0, outcome: Ok(()) }
    }

    pub fn print(&mut self, line: Line) {
        let text = match (self.is_json, self.lines) {
            (true, 0) => format!("{{\"lines\": [\n  {}", as_json(&line)),
            (true, _) => format!(",\n  {}", as_json(&line)),
            (false, _) => as_text(&line),
        };
        self.lines += 1;
        self.damaged += u64::from(line.kind == Line::DAMAGE);
        self.write(&text);
    }

    fn write(&mut self, text: &str) {
        if self.outcome.is_ok() {
            self.outcome = self.writer.write_all(text.as_bytes());
        }
        // A reader that has seen enough, such as `head`, should not have to wait for the rest of a large segment.
        if self.outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            std::process::exit((self.damaged > 0).into());
        }
    }

    /// Returns the count of damaged places.
    pub fn finish(mut self) -> Result<u64, Failure> {
        if self.is_json && self.lines > 0 {
            self.write(&format!("\n], \"damaged\": {}}}\n", self.damaged));
        }
        printed(self.outcome.and_then(|()| self.writer.flush())).map(|()| self.damaged)
    }
}

fn as_text(line: &Line) -> String {
    let field = |(name, value): &(&str, Value)| match value {
        Value::Null => format!(" {name}=null"),
        Value::Flag(flag) => format!(" {name}={flag}"),
        Value::Number(number) => format!(" {name}={number}"),
        Value::Text(text) if !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric()) => {
            format!(" {name}={text}")
        }
        Value::Text(text) => format!(" {name}={text:?}"),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => format!(" {name}={text:?}"),
            Err(_) => format!(" {name}=\"{}\"", bytes.escape_ascii()),
        },
    };
    format!("{}{}\n", line.kind, String::from_iter(line.fields.iter().map(field)))
}

fn as_json(line: &Line) -> String {
    let field = |(name, value): &(&str, Value)| {
        let value = match value {
            Value::Null => json!(null),
            Value::Flag(flag) => json!(flag),
            Value::Number(number) => json!(number),
            Value::Text(text) => json!(text),
            Value::Bytes(bytes) => match str::from_utf8(bytes) {
                Ok(text) => json!(text),
                Err(_) => json!({ "hex": String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))) }),
            },
        };
        format!(", \"{name}\": {value}")
    };
    let text = format!("{{\"kind\": \"{}\"{}}}", line.kind, String::from_iter(line.fields.iter().map(field)));
    // JSON leaves alone the control characters from 127 on, which some terminals obey.
    let escape = |it: char| if it.is_control() { format!("\\u{:04x}", u32::from(it)) } else { it.to_string() };
    if text.contains(char::is_control) { text.chars().map(escape).collect() } else { text }
}
