//! Taking what identifies a person or a machine out of a bundle's text and cubins.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_code::builtin;
use flipper_cubin::Cubin;
use regex::{Captures, Regex, bytes};

/// What stands in for a folder, for a name, and before a card's alias.
const FOLDER: &str = "PATH";
const HIDDEN: &str = "HIDDEN";
const ALIAS: &str = "card-";
/// Accounts and hosts that are nobody's in particular.
const COMMON_NAMES: [&str; 3] = ["root", "user", "localhost"];

/// The JSON keys that hold a path, and those that hold an experiment file's text.
const PATH_KEYS: [&str; 9] = [
    "file",
    "cubin",
    "path",
    "bundle",
    "baseline",
    "folder",
    "libraries",
    "driver_file",
    "compiler_file",
];
const TEXT_KEYS: [&str; 2] = ["text", "source"];
/// The keys of an experiment file in which a slash is no part of a path.
const PATHLESS_KEYS: [&str; 5] = ["name", "matches", "pattern", "assume_terminates", "unit"];

const UUID: &str = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
/// The rest of a path in running text.
const REST: &str = r#"[^\s"'`,;:()<>\[\]|&\\]*"#;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// A card's name in pools and published copies. It is the same for a UUID and for what a copy has in
/// its place, and the UUID cannot be worked out from it.
pub fn card(uuid: &str) -> String {
    let bare = uuid.trim_start_matches("GPU-").trim_start_matches("MIG-");
    match bare.starts_with(ALIAS) {
        true => bare.into(),
        false => format!(
            "{ALIAS}{:.12}",
            sha256(format!("flipper {bare}").as_bytes())
        ),
    }
}

/// What is to be taken out, as it is gathered from a bundle.
#[derive(Default)]
pub struct Private {
    /// Each path, with what the copy has for it.
    paths: BTreeMap<String, String>,
    words: BTreeSet<String>,
}

impl Private {
    pub fn add_word(&mut self, word: &str) {
        self.words.insert(word.into());
    }

    /// Adds the name of a user or a host, unless it is too short or too common to tell anything.
    pub fn add_name(&mut self, name: &str) {
        if name.len() > 2 && !COMMON_NAMES.contains(&name) {
            self.add_word(name);
        }
    }

    pub fn add_path(&mut self, path: &str, replacement: String) {
        if path
            .trim_start_matches("./")
            .trim_matches('/')
            .contains('/')
            || is_at_root(path)
        {
            self.paths.entry(path.into()).or_insert(replacement);
        }
    }

    /// Adds the paths in a JSON document, and the users whose homes they lie in. `is_own` says
    /// whether a path names a file of the bundle, and so must stay.
    pub(super) fn gather(&mut self, json: &str, is_own: &dyn Fn(&str) -> bool) {
        map_strings(json, |keys, text| {
            let key = keys.last().filter(|_| text.contains('/'))?;
            self.gather_users(text);
            if PATH_KEYS.contains(key) && !is_own(text) {
                self.add_path(text, file_name(text).into());
            } else if TEXT_KEYS.contains(key) {
                self.gather_toml(&toml::Value::Table(text.parse().ok()?), is_own);
            }
            None
        });
    }

    pub(super) fn gather_users(&mut self, text: &str) {
        static HOME: LazyLock<Regex> = LazyLock::new(|| pattern(r"/(?:home|Users)/([\w.-]*\w)"));
        for found in HOME.captures_iter(text) {
            self.add_name(&found[1]);
        }
    }

    fn gather_toml(&mut self, value: &toml::Value, is_own: &dyn Fn(&str) -> bool) {
        match value {
            toml::Value::Table(table) => (table.iter())
                .filter(|(key, _)| !PATHLESS_KEYS.contains(&key.as_str()))
                .for_each(|(_, it)| self.gather_toml(it, is_own)),
            toml::Value::Array(values) => values.iter().for_each(|it| self.gather_toml(it, is_own)),
            toml::Value::String(text) => {
                // A line for a shell has its paths among other words, as `--data=a/b` has.
                let is_whole = text.starts_with(['/', '~', '.']);
                let words = text.split(|it: char| !is_whole && (it == '=' || it.is_whitespace()));
                for word in words.filter(|it| !is_own(it)) {
                    self.add_path(word, shortened(word));
                }
            }
            _ => {}
        }
    }
}

fn is_at_root(path: &str) -> bool {
    path.len() > 1 && path.starts_with('/')
}

fn file_name(path: &str) -> &str {
    let name = Path::new(path).file_name();
    name.and_then(|it| it.to_str()).unwrap_or(FOLDER)
}

/// The name of the file that a path ends in. A name with no extension may be a folder's, and goes too.
fn shortened(path: &str) -> String {
    let name = file_name(path);
    let is_host = path.split_once("//").is_some_and(|it| it.1 == name);
    match Path::new(name).extension().is_some() && !is_host {
        true => name.into(),
        false => FOLDER.into(),
    }
}

pub struct Redactor {
    private: Private,
    known_paths: Option<Regex>,
    /// The new hash of each file that was changed, by its old one.
    pub(super) hashes: HashMap<String, String>,
}

impl Redactor {
    pub fn new(private: Private) -> Result<Redactor> {
        // In this order a path comes before any that it starts with.
        let paths = Vec::from_iter(private.paths.keys().rev().map(|it| regex::escape(it)));
        let known = (!paths.is_empty()).then(|| format!("(?:{}){REST}", paths.join("|")));
        let known_paths = known.map(|it| Regex::new(&it)).transpose();
        Ok(Redactor {
            known_paths: known_paths.map_err(|it| Error::failed(it).within("too many paths"))?,
            private,
            hashes: HashMap::new(),
        })
    }

    /// Text without UUIDs, folders and names.
    pub fn text(&self, text: &str) -> String {
        let mut text = self.without_places(text);
        for word in self.private.words.iter().rev() {
            for at in Vec::from_iter(places_of(word, &text)).into_iter().rev() {
                text.replace_range(at, HIDDEN);
            }
        }
        text
    }

    fn without_places(&self, text: &str) -> String {
        static CARD: LazyLock<Regex> = LazyLock::new(|| pattern(UUID));
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            let start = r"(?:~[\w-]*|\.\.|\./[\w.-]+|\$\{?HOME\}?)?/+[\w.+@%~-]";
            pattern(&format!(r#"(^|[\s"'`=(,;:\[>]|\B-[A-Z])({start}{REST})"#))
        });
        let text = CARD.replace_all(text, |found: &Captures<'_>| card(&found[0]));
        if !text.contains('/') {
            return text.into();
        }
        let replacement = |found: &str| {
            let path = found.trim_end_matches('.');
            let known = self.private.paths.get(path).cloned();
            known.unwrap_or_else(|| shortened(path)) + &found[path.len()..]
        };
        let text = match &self.known_paths {
            Some(known) => known.replace_all(&text, |it: &Captures<'_>| replacement(&it[0])),
            None => text.as_ref().into(),
        };
        let keeping_before = |it: &Captures<'_>| it[1].to_owned() + &replacement(&it[2]);
        PATH.replace_all(&text, keeping_before).into()
    }

    /// A JSON document with its strings redacted, and all else byte for byte.
    pub fn json(&self, json: &str) -> String {
        map_strings(json, |keys, text| {
            let is_built_in = || builtin::EXPERIMENTS.iter().any(|it| it.1 == text);
            if let Some(hash) = self.hashes.get(text) {
                Some(hash.clone())
            } else if is_users(keys, text) {
                (!is_built_in()).then(|| self.text(text))
            } else {
                let may_have_place = text.contains(['/', '-']);
                may_have_place.then(|| self.without_places(text))
            }
        })
    }

    /// The names that a file still holds, and `UUID` if it holds a GPU's.
    pub fn remains(&self, bytes: &[u8]) -> Vec<String> {
        static CARD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?:GPU|MIG)-{UUID}")));
        let text = String::from_utf8_lossy(bytes);
        let words = self.private.words.iter();
        let words = words.filter(|word| places_of(word, &text).next().is_some());
        let uuid = CARD.is_match(&text).then(|| "UUID".into());
        words.cloned().chain(uuid).collect()
    }
}

/// Keeps only the last part of whatever looks like a path. That is too rough for most text.
pub fn without_relative_paths(text: &str) -> String {
    static FOLDERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:[\w.+@-]+/)+(\w)"));
    FOLDERS.replace_all(text, "$1").into()
}

/// Whether a user or their program may have worded a string. The others are names that the judge
/// goes by, which must stay even if a host is called `gpu`.
fn is_users(keys: &[&str], text: &str) -> bool {
    match keys {
        [.., "device", "name"] | [.., "before_text" | "after_text"] => false,
        _ if text.starts_with("builtin:") => false,
        ["name"] | [.., "experiments" | "workload", "name"] | [.., "host", "kernel"] => true,
        [.., "command" | "mutation" | "subject" | "assume_terminates"] => true,
        [.., key] if PATH_KEYS.contains(key) => true,
        _ => text.contains(char::is_whitespace),
    }
}

/// Where a word stands, other than within a longer one.
fn places_of<'a>(word: &'a str, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    let places = text.match_indices(word).map(|(at, _)| at..at + word.len());
    places.filter(|at| {
        !text[..at.start].ends_with(char::is_alphanumeric)
            && !text[at.end..].starts_with(char::is_alphanumeric)
    })
}

/// Replaces each string value for which `change` gives another. It is told the keys that lead there.
fn map_strings(json: &str, mut change: impl FnMut(&[&str], &str) -> Option<String>) -> String {
    let (bytes, mut keys) = (json.as_bytes(), Vec::new());
    let (mut changed, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' => keys.push(""),
            b'}' => drop(keys.pop()),
            b'"' => {
                while let Some(&byte) = bytes.get(at).filter(|&&it| it != b'"') {
                    at += if byte == b'\\' { 2 } else { 1 };
                }
                at += 1;
                let Some((quoted, rest)) = json.get(start..at).zip(json.get(at..)) else {
                    break;
                };
                if let Some(key) = keys
                    .last_mut()
                    .filter(|_| rest.trim_start().starts_with(':'))
                {
                    *key = &quoted[1..quoted.len() - 1];
                } else if let Ok(text) = serde_json::from_str::<String>(quoted)
                    && let Some(new) = change(&keys, &text).filter(|it| *it != text)
                {
                    changed += &json[copied..start];
                    changed += &serde_json::Value::from(new).to_string();
                    copied = at;
                }
            }
            _ => {}
        }
    }
    changed + &json[copied..]
}

/// Overwrites the folders that a cubin names, as its line tables do. No instruction changes or moves.
pub fn blank_folders(mut cubin: Vec<u8>) -> Vec<u8> {
    static PATH: LazyLock<bytes::Regex> = LazyLock::new(|| {
        bytes::Regex::new(r#"(?-u)/[\w.-]{3,}/[^\x00-\x1f"]+"#).expect("a valid pattern")
    });
    let code = Cubin::parse(&cubin).and_then(|it| it.code());
    let span = |it: &flipper_cubin::Code<'_>| it.file_offset..it.file_offset + it.bytes.len();
    let code = Vec::from_iter(code.iter().flatten().map(span));
    let folders = PATH.find_iter(&cubin).filter_map(|found| {
        let path = str::from_utf8(found.as_bytes()).ok()?;
        let name = Some(shortened(path)).filter(|it| path.ends_with(it) && !path.contains(' '));
        Some(found.start() + 1..found.end() - name.map_or(0, |it| it.len() + 1))
    });
    let is_code = |at: &Range<usize>| code.iter().any(|it| at.start < it.end && it.start < at.end);
    for folder in Vec::from_iter(folders.filter(|it| !is_code(it))) {
        cubin[folder].fill(b'_');
    }
    cubin
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(json: &str) -> Redactor {
        let mut private = Private::default();
        private.gather(json, &|_| false);
        private.add_name("gpu");
        Redactor::new(private).unwrap()
    }

    #[test]
    fn paths_lose_their_folders_and_arithmetic_stays() {
        let redactor =
            redactor(r#"{"file": "/home/j.doe/my work/a.toml", "cubin": "lab/k.cubin"}"#);
        for (text, redacted) in [
            ("see /home/j.doe/my work/a.toml.", "see a.toml."),
            ("lab/k.cubin of j.doe", "k.cubin of HIDDEN"),
            ("cd /home/j.doe; ls /scratch/ann", "cd HIDDEN; ls PATH"),
            ("-I/opt/x ~/a/b.c ../up/c.h", "-IPATH b.c c.h"),
            ("https://lab.example.org", "https:PATH"),
            (
                "T(32)/T(1), 32/k, 1 / 2, ./run",
                "T(32)/T(1), 32/k, 1 / 2, ./run",
            ),
        ] {
            assert_eq!(redactor.text(text), redacted);
        }
    }

    #[test]
    fn json_keeps_its_figures_and_the_names_that_the_judge_goes_by() {
        let json =
            r#"{"backend":"gpu","t":[1.10,2e3],"command":["ssh","gpu"],"cause":"\"gpu\" is down"}"#;
        assert_eq!(
            redactor(json).json(json),
            r#"{"backend":"gpu","t":[1.10,2e3],"command":["ssh","HIDDEN"],"cause":"\"HIDDEN\" is down"}"#
        );
        assert_eq!(redactor("").json(r#"{"torn":"\"#), r#"{"torn":"\"#);
    }

    #[test]
    fn a_card_keeps_its_alias_through_any_number_of_copies() {
        let uuid = "MIG-5d67810c-87a5-9f86-e0e4-8c56c2dda3d9";
        let once = redactor("").text(uuid);
        assert_eq!(once, format!("MIG-{}", card(uuid)));
        assert_eq!(redactor("").text(&once), once);
        assert_eq!(card(&once), card(uuid));
        assert_ne!(card(&uuid.replace("d9", "da")), card(uuid));
    }
}
