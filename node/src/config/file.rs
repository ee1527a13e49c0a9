//! The TOML file of settings.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::{Config, Origin};

const FILE_BYTES_MAX: u64 = 1 << 20;

/// A value, under its whole dotted key.
struct Entry<'a> {
    position: usize,
    key: String,
    value: &'a DeValue<'a>,
}

pub fn apply(path: &Path, barred: &[&'static str], config: &mut Config) -> Result<(), String> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_string(&mut text)) {
        Err(error) => Err(format!("cannot read {} (--config or FIRN_CONFIG): {error}", path.display())),
        Ok(bytes) if bytes as u64 > FILE_BYTES_MAX => {
            Err(format!("the file of settings {} is above 1 MiB", path.display()))
        }
        Ok(_) => apply_text(&text, barred, config).map_err(|reason| format!("{}, {reason}", path.display())),
    }
}

/// An error begins with its line.
fn apply_text(text: &str, barred: &[&'static str], config: &mut Config) -> Result<(), String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let line = |position: usize| 1 + text.bytes().take(position).filter(|&byte| byte == b'\n').count();
    let table = DeTable::parse(text).map_err(|error| {
        let line = line(error.span().map_or(0, |span| span.start));
        format!("line {line}: not valid TOML ({}); a value with a unit needs quotes", error.message().trim())
    })?;
    let mut entries = Vec::new();
    flatten(table.get_ref(), "", &mut entries);
    entries.sort_by_key(|entry| entry.position);

    let mut positions = HashMap::new();
    for Entry { position, key, value } in entries {
        let text = as_text(value).ok_or_else(|| format!("{key} must be a number, a boolean or a string"));
        let setting = text.and_then(|text| config.set_unless_barred(barred, &key, &text, Origin::File));
        let outcome = setting.and_then(|setting| {
            let earlier = positions.insert(setting, position);
            earlier.map_or(Ok(()), |earlier| Err(format!("{key} repeats the setting on line {}", line(earlier))))
        });
        outcome.map_err(|reason| format!("line {}: {reason}", line(position)))?;
    }
    Ok(())
}

fn flatten<'a>(table: &'a DeTable<'a>, prefix: &str, entries: &mut Vec<Entry<'a>>) {
    for (key, value) in table {
        let key = format!("{prefix}{}", key.get_ref());
        match value.get_ref() {
            DeValue::Table(inner) => flatten(inner, &format!("{key}."), entries),
            leaf => entries.push(Entry { position: value.span().start, key, value: leaf }),
        }
    }
}

fn as_text(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Boolean(truth) => Some(truth.to_string()),
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Integer(number) => {
            let decimal = i128::from_str_radix(number.as_str(), number.radix());
            Some(decimal.map_or_else(|_| number.to_string(), |decimal| decimal.to_string()))
        }
        DeValue::Datetime(_) | DeValue::Array(_) | DeValue::Table(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        let mut config = Config::default();
        apply_text(text, &[], &mut config).map(|()| config)
    }

    #[test]
    fn dotted_quoted_and_nested_keys_mean_the_same() {
        let mut expected = Config::default();
        expected.set("segment.bytes", "2MiB", Origin::File).unwrap();
        expected.set("remote.storage.enable", "true", Origin::File).unwrap();
        for text in [
            "segment.bytes = \"2MiB\"\nremote.storage.enable = true",
            "\"log.segment.bytes\" = 2_097_152\nremote = { storage.enable = 'true' }",
            "\u{feff}[segment]\r\nbytes = 0x20_0000\r\n[remote.storage]\r\nenable = true\r\n",
        ] {
            assert_eq!(parse(text).as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn an_error_gives_its_line() {
        for (line, cause) in [
            ("segment.bytes = 2MiB", "needs quotes"),
            ("segment.byte = 1", "did you mean segment.bytes?"),
            ("segment.bytes = 1", "cannot be \"1\""),
            ("num.partitions = 1.5", "whole number"),
            ("segment.bytes = [1]", "a number, a boolean or a string"),
            ("log.retention.ms = 5", "repeats the setting on line 2"),
        ] {
            let reason = parse(&format!("# é\r\nretention.ms = -1\r\n{line}\r\n")).unwrap_err();
            assert!(reason.starts_with("line 3: ") && reason.contains(cause), "{reason}");
        }
    }
}
