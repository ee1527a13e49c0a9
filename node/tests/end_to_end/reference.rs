//! The tables in docs/ are those that the declarations give. `FIRN_WRITE_DOCS=1` rewrites them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use clap::CommandFactory;
use firn::{CommandLine, Config};
use firn_catalog::{InertSettings, TopicSettings};
use firn_settings::Settings;

use crate::rig::{Home, get};

#[test]
fn the_configuration_page_lists_every_flag_and_setting() {
    let tables = [("serve", flags("serve")), ("demo", flags("demo")), ("settings", settings())];
    assert_current("configuration.md", &tables);
}

#[test]
fn the_compatibility_page_lists_what_a_running_node_advertises_and_every_topic_setting() {
    let home = Home::new();
    let node = home.start();
    let apis = node.client().api_versions().into_iter().map(|api| {
        [api.api_key.to_string(), api.api_key.0.to_string(), format!("{}-{}", api.min_version, api.max_version)]
    });
    let groups = [(TopicSettings::DECLARED, "works"), (InertSettings::DECLARED, "accepted, no effect")];
    let settings = groups.into_iter().flat_map(|(declared, status)| {
        declared
            .iter()
            .map(move |it| [format!("`{}`", it.key), format!("`{}`", it.alias.unwrap_or(it.key)), status.into()])
    });
    let settings = table(
        ["topic setting", "the broker's name for its default", "in firn"],
        BTreeSet::from_iter(settings).into_iter(),
    );
    assert_current("compatibility.md", &[("apis", table(["API", "key", "versions"], apis)), ("settings", settings)]);
}

#[test]
fn the_metrics_page_lists_every_metric_of_a_running_node() {
    let home = Home::new();
    assert_current("metrics.md", &[("metrics", metrics(&get(&home.start().admin, "/metrics").1))]);
}

fn assert_current(page: &str, tables: &[(&str, String)]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page);
    let found = fs::read_to_string(&path).unwrap();
    let mut expected = found.clone();
    for (name, table) in tables {
        let opening = format!("<!-- generated: {name} -->\n");
        let start = expected.find(&opening).expect("a mark for each table") + opening.len();
        let length = expected[start..].find("<!-- end -->").expect("a mark after each table");
        expected.replace_range(start..start + length, &format!("\n{}\n\n", table.trim()));
    }
    if std::env::var_os("FIRN_WRITE_DOCS").is_some() {
        return fs::write(path, expected).unwrap();
    }
    assert!(found == expected, "docs/{page} is out of date: run `FIRN_WRITE_DOCS=1 cargo test -p firn reference`");
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String =
        rows.map(|row| format!("| {} |\n", row.map(|cell| cell.replace('|', "\\|")).join(" | "))).collect();
    format!("| {} |\n|{}\n{rows}", headings.join(" | "), "---|".repeat(N))
}

fn flags(subcommand: &str) -> String {
    let command = CommandLine::command();
    let rows = command.find_subcommand(subcommand).unwrap().get_arguments().map(|flag| {
        let value = flag.get_value_names().filter(|_| flag.get_action().takes_values());
        let value = value.map(|names| format!(" {}", names[0])).unwrap_or_default();
        let help = flag.get_help().unwrap().to_string();
        let (meaning, described) = help.trim_end_matches(']').split_once(" [default: ").unwrap_or((&help, ""));
        let default =
            flag.get_default_values().first().map_or(described.to_owned(), |it| format!("`{}`", it.display()));
        [format!("`--{}{value}`", flag.get_long().unwrap()), default, format!("{meaning}.")]
    });
    table(["flag", "default", "meaning"], rows)
}

fn settings() -> String {
    let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
    let groups = Config::declarations().into_iter().map(|(title, declarations)| {
        let rows = declarations.iter().map(|setting| {
            let alias = setting.alias.map(|alias| format!(", or `{alias}`")).unwrap_or_default();
            let range = match setting.range.map(|range| (range, range.split_once("..="))) {
                None => String::new(),
                Some((_, Some(("", high)))) => format!("at most {high}"),
                Some((_, Some((low, high)))) => format!("{low} to {high}"),
                Some((range, None)) => format!("at least {}", range.trim_end_matches('.')),
            };
            [code(setting.key) + &alias, code(setting.default), range, setting.help_line()]
        });
        format!("### {title}\n\n{}\n", table(["setting", "default", "range", "meaning"], rows))
    });
    groups.collect()
}

#[derive(Default)]
struct Family<'a> {
    kind: &'a str,
    help: &'a str,
    labels: BTreeMap<&'a str, BTreeSet<&'a str>>,
}

fn metrics(page: &str) -> String {
    let mut families: Vec<(&str, Family)> = Vec::new();
    for line in page.lines() {
        if let Some((name, help)) = line.strip_prefix("# HELP ").and_then(|rest| rest.split_once(' ')) {
            families.push((name, Family { help, ..Family::default() }));
            continue;
        }
        let (_, family) = families.last_mut().unwrap();
        if line.starts_with("# TYPE ") {
            family.kind = line.rsplit(' ').next().unwrap();
        } else if let Some(labels) = line.split(['{', '}']).nth(1) {
            for (label, value) in
                labels.split(',').filter_map(|pair| pair.split_once('=')).filter(|(label, _)| *label != "le")
            {
                // How many shards there are depends on the machine.
                let value = if label == "shard" { "its number, from 0" } else { value.trim_matches('"') };
                family.labels.entry(label).or_default().insert(value);
            }
        }
    }
    // Each histogram has one of these beside it while it has recent samples, as the page explains.
    families.retain(|(name, _)| !name.ends_with("_recent_seconds"));
    let rows = families.into_iter().map(|(name, Family { kind, help, labels })| {
        let labels =
            labels.into_iter().map(|(label, values)| format!("`{label}`: {}", Vec::from_iter(values).join(", ")));
        [format!("`{name}`"), kind.to_owned(), Vec::from_iter(labels).join("; "), help.to_owned()]
    });
    table(["metric", "type", "labels", "meaning"], rows)
}
