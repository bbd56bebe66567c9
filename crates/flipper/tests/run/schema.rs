//! The JSON Schema of experiment files, held against the parser and the shipped experiments.

use std::collections::BTreeSet;

use serde_json::json;
use toml::de::{DeTable, DeValue};

use super::*;

/// A file with every kind of table. `@NAME` marks a place in the table of that definition.
const EVERY_TABLE: &str = r#"
@root
kernel = { @kernel cubin = "k", name = "k", grid = { @per_sm per_sm = 1 }, block = 1,
  args = [{ @argument name = "a", type = "f32", len = 1, observe = "output", tolerance = { @tolerance absolute = 1 } }],
  globals = [{ @global name = "g", type = "u8", len = 1, fill = "zero" }] }
measure = { @measure margin = { @margin cycles = 1 } }
compare = [{ @compare buffers = "a", as = "set" }]
mutation = [{ @mutation name = "m", select = { @select at = 0 }, flip = 1, scope = "all", expect = "effect" }]
"#;

fn schema(lab: &Lab) -> Value {
    lab.flipper("schema").json(0)
}

fn to_json(value: &DeValue<'_>) -> Value {
    match value {
        DeValue::Table(table) => table
            .iter()
            .map(|(key, value)| (key.get_ref().to_string(), to_json(value.get_ref())))
            .collect(),
        DeValue::Array(items) => items.iter().map(|item| to_json(item.get_ref())).collect(),
        DeValue::Integer(i) => json!(i128::from_str_radix(i.as_str(), i.radix()).unwrap()),
        DeValue::Float(float) => json!(float.as_str().parse::<f64>().unwrap().min(f64::MAX)),
        DeValue::Boolean(truth) => json!(truth),
        other => json!(other.as_str()),
    }
}

fn is_valid(schema: &Value, text: &str) -> bool {
    let table = DeValue::Table(DeTable::parse(text).unwrap().into_inner());
    jsonschema::is_valid(schema, &to_json(&table))
}

/// [`EVERY_TABLE`] with an unknown key in one table.
fn spoiled(table: &str) -> String {
    let key = if table == "root" {
        "zzz = 1"
    } else {
        "zzz = 1,"
    };
    let text = EVERY_TABLE.replace(&format!("@{table}"), key);
    regex::Regex::new(r"@\w+")
        .unwrap()
        .replace_all(&text, "")
        .into_owned()
}

/// The names that the parser's complaint lists after `start`.
fn listed(lab: &Lab, text: &str, start: &str) -> BTreeSet<String> {
    let complaint = lab.run(text, "--dry-run").stderr;
    let (_, names) = complaint
        .lines()
        .find_map(|line| line.split_once(start))
        .expect(&complaint);
    names
        .split(", ")
        .map(|name| name.trim_matches('"').to_owned())
        .collect()
}

#[test]
fn the_schema_has_the_keys_and_choices_of_the_parser() {
    let lab = Lab::without_gpu();
    let schema = schema(&lab);
    let definitions = schema["definitions"].as_object().unwrap().iter();
    let tables = definitions.map(|(name, table)| (name.as_str(), table));
    for (name, table) in tables
        .chain([("root", &schema)])
        .filter(|(name, _)| EVERY_TABLE.contains(&format!("@{name}")))
    {
        let keys = table["properties"]
            .as_object()
            .unwrap()
            .keys()
            .filter(|key| !["workload", "kernels"].contains(&key.as_str()))
            .cloned()
            .collect();
        assert_eq!(
            listed(&lab, &spoiled(name), "The keys here are "),
            keys,
            "{name}"
        );
        assert!(!is_valid(&schema, &spoiled(name)), "{name}");
    }
    let whole = spoiled("none");
    assert!(is_valid(&schema, &whole));
    for (value, place) in [
        ("u8", "global/properties/type"),
        ("zero", "global/properties/fill/anyOf/0"),
        ("output", "argument/properties/observe"),
        ("all", "scope"),
        ("effect", "mutation/properties/expect"),
    ] {
        let choices = schema
            .pointer(&format!("/definitions/{place}/enum"))
            .unwrap();
        let text = whole.replace(&format!("\"{value}\""), "\"zzz\"");
        assert_eq!(
            listed(&lab, &text, "must be one of "),
            serde_json::from_value(choices.clone()).unwrap()
        );
        assert!(!is_valid(&schema, &text), "{place}");
    }
}

#[test]
fn a_recorded_launch_stands_alone_in_its_table() {
    let schema = schema(&Lab::without_gpu());
    assert!(is_valid(&schema, "kernel = { launch = 'a.json' }"));
    assert!(!is_valid(
        &schema,
        "kernel = { launch = 'a.json', grid = 1 }"
    ));
}

#[test]
fn every_shipped_experiment_is_valid() {
    let schema = schema(&Lab::without_gpu());
    let folders = [
        "experiments",
        "experiments/reference",
        "crates/flipper/tests/fixtures/own",
    ];
    for folder in folders {
        let paths = fs::read_dir(repository(folder))
            .unwrap()
            .map(|file| file.unwrap().path());
        let files: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|end| end == "toml"))
            .collect();
        assert!(!files.is_empty());
        for path in files {
            assert!(
                is_valid(&schema, &fs::read_to_string(&path).unwrap()),
                "{path:?}"
            );
        }
    }
}
