//! Writing the parts of an experiment file, so that no name or path can break out of its value.

use flipper_base::text::printable;
use flipper_code::edit::Edit;
pub use toml_edit::{Array, Value};
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table};

/// A key and its value.
pub type KeyValue<'a> = (&'a str, Value);

/// Such as `{ percent = 5 }`.
pub fn inline<'a>(entries: impl IntoIterator<Item = KeyValue<'a>>) -> Value {
    InlineTable::from_iter(entries).into()
}

/// A list with each item on a line of its own.
pub fn rows(items: impl IntoIterator<Item = Value>) -> Value {
    let mut list = Array::new();
    for item in items {
        list.push_formatted(item.decorated("\n  ", ""));
    }
    list.set_trailing_comma(true);
    list.set_trailing("\n");
    list.into()
}

/// A value with a comment after it.
pub fn remarked(value: Value, remark: &str) -> Value {
    value.decorated(" ", format!("  # {}", printable(remark)))
}

pub fn comment(text: &str) -> String {
    format!("# {}\n", printable(text))
}

/// The entry that selects the instructions at these offsets.
pub fn select_at(offsets: impl IntoIterator<Item = u32>) -> KeyValue<'static> {
    let hex = |offset| format!("{offset:#x}").parse::<Value>().expect("an integer");
    let offsets = Array::from_iter(offsets.into_iter().map(hex));
    ("select", inline([("at", offsets.into())]))
}

pub fn edit(edit: &Edit) -> KeyValue<'static> {
    fn fields<T: Clone + Into<Value>>(pairs: &[(String, T)]) -> Value {
        inline(
            pairs
                .iter()
                .map(|(key, value)| (key.trim(), value.clone().into())),
        )
    }
    match edit {
        Edit::Set(values) => ("set", fields(values)),
        Edit::Add(amounts) => ("add", fields(amounts)),
        Edit::Off => ("off", true.into()),
        Edit::Flip(bits) => (
            "flip",
            bits.iter().map(|bit| i64::from(bit.number())).collect(),
        ),
    }
}

/// One entry as a line, without its end.
pub fn line(entry: KeyValue<'_>) -> String {
    Table::from_iter([entry]).to_string().trim_end().into()
}

/// `[name]` and its entries.
pub fn table<'a>(name: &str, entries: impl IntoIterator<Item = KeyValue<'a>>) -> String {
    document(name, Table::from_iter(entries).into())
}

/// `[[mutation]]` and its entries.
pub fn mutation<'a>(entries: impl IntoIterator<Item = KeyValue<'a>>) -> String {
    let tables = ArrayOfTables::from_iter([Table::from_iter(entries)]);
    document("mutation", tables.into())
}

fn document(name: &str, item: Item) -> String {
    let mut document = DocumentMut::new();
    document.insert(name, item);
    document.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_one_value() {
        let name = "a\"\n[[mutation]]\\ '''\u{7f}";
        let edit = edit(&Edit::Add(vec![(" stall".into(), 2)]));
        let text =
            comment(name) + &mutation([("name", name.into()), select_at([0x90, 0x2c0]), edit]);
        assert!(
            text.ends_with("select = { at = [0x90, 0x2c0] }\nadd = { stall = 2 }\n"),
            "{text}"
        );
        let read: toml::Table = text.parse().unwrap();
        assert_eq!(read["mutation"].as_array().unwrap().len(), 1);
        assert_eq!(read["mutation"][0]["name"].as_str(), Some(name));
    }
}
