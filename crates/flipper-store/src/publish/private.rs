//! Gathering the names and paths that a copy must not hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use flipper_base::error::Result;
use regex::Regex;

use super::copy::{self, Part};
use super::cubin::Places;
use super::json::map_strings;
use super::paths::{self, FOLDER, pattern};
use super::redact::Content;

/// Accounts and hosts that are nobody's in particular.
const COMMON_NAMES: &str = "admin cuda dev gpu localhost nvidia root runner test ubuntu user";

/// The JSON keys that hold a file's path, a folder's, and an experiment file's text.
pub const FILE_KEYS: [&str; 8] = [
    "file",
    "cubin",
    "path",
    "ptx",
    "experiment",
    "libraries",
    "driver_file",
    "compiler_file",
];
pub const FOLDER_KEYS: [&str; 3] = ["bundle", "baseline", "folder"];
const TEXT_KEYS: [&str; 2] = ["text", "source"];
/// The keys of an experiment file in which a slash is no part of a path.
const PATHLESS_KEYS: [&str; 5] = ["name", "matches", "pattern", "assume_terminates", "unit"];

#[derive(Default)]
pub struct Private {
    /// Each path, with what the copy has for it.
    pub paths: BTreeMap<String, String>,
    pub words: BTreeSet<String>,
    /// The whole paths of folders that were named, to be looked for in code and data.
    pub folders: BTreeSet<String>,
    /// The names of the copy's own files, within it and within their nested folders.
    own: BTreeSet<String>,
}

impl Private {
    pub fn gather(parts: &[Part], words: &[String]) -> Result<Private> {
        let mut private = Private::default();
        private.words.extend(words.iter().cloned());
        let host = fs::read_to_string("/proc/sys/kernel/hostname").ok();
        let variables = ["USER", "LOGNAME", "HOSTNAME"].map(|name| std::env::var(name).ok());
        for name in variables.into_iter().chain([host]).flatten() {
            private.add_name(name.trim());
            private.add_name(name.trim().split('.').next().unwrap_or_default());
        }
        let files =
            || (parts.iter()).flat_map(|part| part.files.iter().map(move |name| (part, name)));
        let own = files().flat_map(|(part, name)| [part.name.join(name), name.clone()]);
        private.own = own.map(|name| name.display().to_string()).collect();
        for (part, name) in files() {
            private.add_file(name, &copy::read(&part.opened.folder, name)?);
        }
        Ok(private)
    }

    /// Adds the name of a user or a host, unless it is too short or too common to tell anything.
    pub fn add_name(&mut self, name: &str) {
        let is_common = |common: &str| common.eq_ignore_ascii_case(name);
        if name.len() > 2 && !COMMON_NAMES.split(' ').any(is_common) {
            self.words.insert(name.into());
        }
    }

    fn add_file(&mut self, name: &Path, bytes: &[u8]) {
        match (Content::of(name), str::from_utf8(bytes)) {
            (Content::Records, Ok(json)) => self.add_json(json),
            (Content::Cubin, _) => {
                for folder in Places::of(bytes).folders {
                    self.add_folder(&String::from_utf8_lossy(&bytes[folder]));
                }
                self.add_users(&String::from_utf8_lossy(bytes));
            }
            (_, Ok(text)) => self.add_users(text),
            (_, Err(_)) => {}
        }
    }

    /// Adds the paths in a JSON document, and the users whose homes they lie in.
    pub fn add_json(&mut self, json: &str) {
        map_strings(json, |keys, text| {
            let key = keys.last()?;
            self.add_users(text);
            if FILE_KEYS.contains(key) {
                let name = Path::new(text).file_name()?.to_str()?;
                self.add_path(text, name);
            } else if FOLDER_KEYS.contains(key) {
                self.add_path(text, FOLDER);
            } else if TEXT_KEYS.contains(key) && text.contains('=') {
                self.add_toml("", &toml::Value::Table(text.parse().ok()?));
            }
            None
        });
    }

    fn add_toml(&mut self, key: &str, value: &toml::Value) {
        match value {
            _ if PATHLESS_KEYS.contains(&key) => {}
            toml::Value::Table(table) => {
                table
                    .iter()
                    .for_each(|(key, value)| self.add_toml(key, value));
            }
            toml::Value::Array(values) => values.iter().for_each(|value| self.add_toml(key, value)),
            // It is a folder, even without a slash.
            toml::Value::String(folder) if key == "include" => {
                self.add_path(folder, FOLDER);
                if !folder.trim_matches(['.', '/']).is_empty() {
                    for quote in ['"', '\''] {
                        let quoted = |text| format!("{quote}{text}{quote}");
                        self.paths.insert(quoted(&folder[..]), quoted(FOLDER));
                    }
                }
            }
            toml::Value::String(text) => {
                // A line for a shell has its paths among other words, as `--data=a/b` has.
                let is_whole = text.starts_with(['/', '~', '.']) || FILE_KEYS.contains(&key);
                for word in text.split(|c: char| !is_whole && (c == '=' || c.is_whitespace())) {
                    self.add_path(word, paths::shortened(word));
                }
            }
            _ => {}
        }
    }

    /// A path that leads to a file of the copy becomes that file's name there.
    fn add_path(&mut self, path: &str, replacement: &str) {
        let inner = path.trim_start_matches("./").trim_matches('/');
        let is_at_root = path.len() > 1 && path.starts_with('/');
        if self.own.contains(path) || !(inner.contains('/') || is_at_root) {
            return;
        }
        let mut tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
        let own = tails.find(|tail| self.own.contains(*tail));
        (self.paths.entry(path.into())).or_insert(own.unwrap_or(replacement).into());
        self.add_folder(path.strip_suffix(replacement).unwrap_or(path));
    }

    fn add_folder(&mut self, path: &str) {
        let path = path.trim_end_matches('/');
        let is_shared = ["/usr", "/lib", "/_"]
            .iter()
            .any(|start| path.starts_with(start));
        if path.starts_with('/') && path.len() > "/home".len() && !is_shared {
            self.folders.insert(path.into());
        }
    }

    fn add_users(&mut self, text: &str) {
        static HOME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"[/\\](?:home|Users)[/\\]([\w.-]*\w(?: \p{Lu}\p{Ll}+)*)"));
        for found in HOME.captures_iter(text) {
            self.add_name(&found[1]);
            self.add_name(found[1].split(' ').next().unwrap_or_default());
        }
    }
}
