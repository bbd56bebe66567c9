//! Taking what identifies a person or a machine out of each kind of file, and finding what remains.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_code::builtin;
use flipper_core::spec::CHECKERS;
use regex::{Captures, Regex, bytes};

use super::cubin::{Places, source_paths};
use super::json::map_strings;
use super::paths::{self, pattern};
use super::private::{FILE_KEYS, FOLDER_KEYS, Private};
use crate::bundle::{JUNIT, SUMMARY};

/// What stands in for a name, and before a card's alias.
const HIDDEN: &str = "HIDDEN";
const ALIAS: &str = "card-";
const UUID: &str = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
/// The folders of what a subject wrote, and of the user's checkers.
const UNTOUCHED: [&str; 3] = ["baseline", "mutants", CHECKERS];
/// Random bytes spell a short name now and then, so in binary data it counts only within so long a text.
const SHORTEST_TEXT: usize = 8;

/// What a file of a folder holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// JSON of flipper's own.
    Records,
    /// An audit's files for people, which name bundles by the paths that it was given.
    Prose,
    Cubin,
    /// Text to be run, with how its comments start.
    Code(&'static [&'static str]),
    Data,
}

impl Content {
    pub fn of(name: &Path) -> Content {
        match name.extension().and_then(|extension| extension.to_str()) {
            _ if UNTOUCHED.iter().any(|folder| name.starts_with(folder)) => Content::Data,
            _ if name.ends_with(JUNIT) || name.ends_with(SUMMARY) => Content::Prose,
            Some("json" | "jsonl") => Content::Records,
            Some("cubin") => Content::Cubin,
            Some("ptx") => Content::Code(&["//", ".file"]),
            Some("toml") => Content::Code(&["#"]),
            _ => Content::Data,
        }
    }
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

pub struct Redactor {
    private: Private,
    known_paths: Option<Regex>,
    /// Each name in any letter case, and each folder.
    words: Option<bytes::Regex>,
    folders: Option<bytes::Regex>,
    /// The new hash of each file that was changed, by its old one.
    pub hashes: HashMap<String, String>,
}

/// A pattern for any of some texts, in which each comes before any that it starts with.
fn any_of<'a>(texts: impl DoubleEndedIterator<Item = &'a String>) -> Option<String> {
    let texts = Vec::from_iter(texts.rev().map(|text| regex::escape(text)));
    (!texts.is_empty()).then(|| format!("(?:{})", texts.join("|")))
}

impl Redactor {
    pub fn new(private: Private) -> Result<Redactor> {
        let too_many = |error| Error::failed(error).within("too many names and paths");
        let known = any_of(private.paths.keys()).map(|any| format!("({any}){}", paths::rest()));
        let words = BTreeSet::from_iter(private.words.iter().map(|word| word.to_lowercase()));
        let [words, folders] = [words.iter(), private.folders.iter()].map(|texts| {
            let any = any_of(texts).map(|any| bytes::Regex::new(&format!("(?i){any}")));
            any.transpose().map_err(too_many)
        });
        Ok(Redactor {
            known_paths: known
                .map(|any| Regex::new(&any))
                .transpose()
                .map_err(too_many)?,
            words: words?,
            folders: folders?,
            private,
            hashes: HashMap::new(),
        })
    }

    /// What a copy has for a file.
    pub fn file(&self, name: &Path, bytes: Vec<u8>) -> Vec<u8> {
        match (Content::of(name), str::from_utf8(&bytes)) {
            (Content::Cubin, _) => self.cubin(bytes),
            (Content::Records, Ok(text)) => self.json(text).into(),
            (Content::Prose, Ok(text)) => paths::without_relative(&self.text(text)).into(),
            (Content::Code(comments), Ok(text)) => {
                let line = |line: &str| {
                    let own = line.trim_start();
                    match comments.iter().find(|start| own.starts_with(*start)) {
                        Some(start) => {
                            let (start, rest) = line.split_at(line.len() - own.len() + start.len());
                            start.to_owned() + &self.text(rest)
                        }
                        None => line.into(),
                    }
                };
                String::from_iter(text.split_inclusive('\n').map(line)).into()
            }
            _ => bytes,
        }
    }

    /// Overwrites the folders and names in a cubin's debugging sections. Nothing changes its place.
    pub fn cubin(&self, mut cubin: Vec<u8>) -> Vec<u8> {
        let Places { folders, text } = Places::of(&cubin);
        for folder in folders.into_iter().filter(|folder| !folder.is_empty()) {
            let root = usize::from(cubin[folder.start] == b'/');
            cubin[folder.start + root..folder.end].fill(b'_');
        }
        for text in text {
            for name in Vec::from_iter(self.names_in(&cubin[text.clone()])) {
                if name.len() > 2 {
                    cubin[text.start + name.start..text.start + name.end].fill(b'_');
                }
            }
        }
        cubin
    }

    /// Text without UUIDs, folders and names.
    pub fn text(&self, text: &str) -> String {
        let mut text = self.without_places(text);
        for name in Vec::from_iter(self.names_in(text.as_bytes()))
            .into_iter()
            .rev()
        {
            text.replace_range(name, HIDDEN);
        }
        text
    }

    fn without_places(&self, text: &str) -> String {
        static CARD: LazyLock<Regex> = LazyLock::new(|| pattern(UUID));
        let mut text = String::from(CARD.replace_all(text, |found: &Captures<'_>| card(&found[0])));
        if let Some(known) = &self.known_paths {
            let replacement = |found: &Captures<'_>| {
                let (all, start) = (&found[0], &found[1]);
                let (path, after) = all.split_at(paths::length(all).max(start.len()));
                match path[start.len()..].chars().next() {
                    None | Some(' ') => self.private.paths[start].clone() + &all[start.len()..],
                    Some(_) => paths::shortened(path).to_owned() + after,
                }
            };
            text = known.replace_all(&text, replacement).into();
        }
        for path in Vec::from_iter(paths::find(&text)).into_iter().rev() {
            let short = paths::shortened(&text[path.clone()]).to_owned();
            text.replace_range(path, &short);
        }
        text
    }

    /// A JSON document with its strings redacted, and all else byte for byte.
    pub fn json(&self, json: &str) -> String {
        map_strings(json, |keys, text| match self.hashes.get(text) {
            Some(hash) => Some(hash.clone()),
            None if keys.last() == Some(&"source_text") => Some(String::new()),
            None if is_flippers(keys, text) => None,
            None if is_users(keys, text) => Some(self.text(text)),
            None => text.contains(['/', '-']).then(|| self.without_places(text)),
        })
    }

    /// The names and folders that a file or its name still holds, and `UUID` if it holds a GPU's.
    pub fn remains(&self, name: &Path, bytes: &[u8]) -> Vec<String> {
        static CARD: LazyLock<bytes::Regex> = LazyLock::new(|| {
            bytes::Regex::new(&format!("(?:GPU|MIG)-{UUID}")).expect("a valid pattern")
        });
        let mut found = BTreeSet::new();
        let mut search = |bytes: &[u8]| {
            let is_text = str::from_utf8(bytes).is_ok();
            let folders = self.folders.iter().flat_map(|any| any.find_iter(bytes));
            let folders = folders.map(|folder| folder.range());
            let places = self.names_in(bytes).chain(folders);
            for place in places.filter(|place| is_text || is_within_text(bytes, place)) {
                found.insert(String::from_utf8_lossy(&bytes[place]).into_owned());
            }
            found.extend(CARD.is_match(bytes).then(|| "UUID".into()));
        };
        search(name.as_os_str().as_encoded_bytes());
        match (Content::of(name), str::from_utf8(bytes)) {
            (Content::Records, Ok(json)) => drop(map_strings(json, |keys, text| {
                (!is_flippers(keys, text)).then(|| search(text.as_bytes()));
                None
            })),
            _ => search(bytes),
        }
        if Content::of(name) == Content::Cubin {
            found.extend(source_paths(bytes));
        }
        Vec::from_iter(found)
    }

    /// Where a name stands, other than within a longer word.
    fn names_in(&self, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let found = self.words.iter().flat_map(|any| any.find_iter(text));
        found.map(|name| name.range()).filter(|name| {
            let neighbours = [text[..name.start].last(), text.get(name.end)];
            !neighbours
                .into_iter()
                .flatten()
                .any(u8::is_ascii_alphanumeric)
        })
    }
}

/// Whether some bytes of binary data are part of a string.
fn is_within_text(bytes: &[u8], place: &Range<usize>) -> bool {
    let is_printable = |byte: &&u8| matches!(byte, b' '..=b'~');
    let (before, after) = (&bytes[..place.start], &bytes[place.end..]);
    let before_length = before
        .iter()
        .rev()
        .take(SHORTEST_TEXT)
        .take_while(is_printable)
        .count();
    let after_length = after
        .iter()
        .take(SHORTEST_TEXT)
        .take_while(is_printable)
        .count();
    let is_ended = after.get(after_length..after_length + 2) == Some(&[0, 0])
        || (before.last() == Some(&0) && after.get(after_length) == Some(&0));
    is_ended || before_length + place.len() + after_length >= SHORTEST_TEXT
}

/// Whether a string is the same for everyone, even if it happens to hold somebody's name.
fn is_flippers(keys: &[&str], text: &str) -> bool {
    matches!(
        keys,
        [.., "device", "name"] | [.., "before_text" | "after_text"]
    ) || text.starts_with("builtin:")
        || builtin::experiments().any(|(_, own)| own == text)
}

/// Whether a user or their program may have worded a string. The others are names that the judge
/// goes by, which must stay even if a host is called `output`.
fn is_users(keys: &[&str], text: &str) -> bool {
    match keys {
        ["name"] | [.., "experiments" | "workload", "name"] | [.., "host", "kernel"] => true,
        [.., "command" | "mutation" | "subject" | "assume_terminates"] => true,
        [.., key] if FILE_KEYS.contains(key) || FOLDER_KEYS.contains(key) => true,
        _ => text.contains(char::is_whitespace),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(json: &str) -> Redactor {
        let mut private = Private::default();
        private.add_json(json);
        private.add_name("gpubox7");
        Redactor::new(private).unwrap()
    }

    #[test]
    fn paths_lose_their_folders_and_arithmetic_stays() {
        let redactor =
            redactor(r#"{"file": "/home/j.doe/my work/a.toml", "cubin": "lab/k.cubin"}"#);
        for (text, redacted) in [
            ("see /home/j.doe/my work/a.toml.", "see a.toml."),
            ("lab/k.cubin of j.doe", "k.cubin of HIDDEN"),
            ("cd /home/j.doe; ls /scratch/ann", "cd PATH; ls PATH"),
            ("-I/opt/x ~/a/b.c ../up/c.h", "-IPATH b.c c.h"),
            (
                "from /mnt/c/Users/First Last/secret plan/in.npy on",
                "from in.npy on",
            ),
            (
                "in /mnt/c/Users/First Last, on GPUBOX7",
                "in PATH, on HIDDEN",
            ),
            (r"C:\Users\First Last\in.npy", "in.npy"),
            (
                "in /scratch/first.last or /x/secretproj-1.2.",
                "in PATH or PATH.",
            ),
            ("/a/b.npy has one of T/2", "b.npy has one of T/2"),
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
    fn a_folder_of_headers_goes_however_it_is_named() {
        let text = "include = ['secretproj', \"lib/secretproj-1.2\", '.']";
        let json = serde_json::json!({ "text": text }).to_string();
        assert_eq!(
            redactor(&json).text(text),
            "include = ['PATH', \"PATH\", '.']"
        );
    }

    #[test]
    fn code_and_data_stay_and_the_names_in_them_are_found() {
        let redactor = redactor("");
        let ptx = "// By gpubox7 in /a/b\nmov.u32 gpubox7, 1; // /a/b\n";
        let copy = redactor.file("p/program.ptx".as_ref(), ptx.into());
        assert_eq!(copy, b"// By HIDDEN in PATH\nmov.u32 gpubox7, 1; // /a/b\n");
        for name in [
            "baseline/stdout",
            "mutants/1/out.json",
            "checkers/0/check.sh",
        ] {
            let data = br#"{"on": "GPUBOX7 /a/b"}"#;
            assert_eq!(redactor.file(name.as_ref(), data.into()), data);
            assert_eq!(redactor.remains(name.as_ref(), data), ["GPUBOX7"]);
        }
    }

    #[test]
    fn json_keeps_its_figures_and_the_names_that_the_judge_goes_by() {
        let json = r#"{"backend":"gpubox7","t":[1.10,2e3],"command":["ssh","gpubox7"],"cause":"\"GPUBOX7\" is down"}"#;
        assert_eq!(
            redactor(json).json(json),
            r#"{"backend":"gpubox7","t":[1.10,2e3],"command":["ssh","HIDDEN"],"cause":"\"HIDDEN\" is down"}"#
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
