//! The files that a checker is started with, so that a result says what judged it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flipper_base::file::{read_bounded, sha256_of};
use serde::{Deserialize, Serialize};

/// The folder of a bundle that keeps them.
pub const CHECKERS: &str = "checkers";
/// A larger file is a program such as Python itself, and only its hash is kept.
const KEPT_BYTES: u64 = 1 << 20;

/// A checker, as a plan states it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedChecker {
    /// With each file's name in the bundle in place of its path.
    pub command: Vec<String>,
    /// The SHA-256 of each file that the command names, by that name.
    pub files: BTreeMap<String, String>,
}

impl PinnedChecker {
    /// Also gives each file that is small enough to keep. The command runs in `folder`.
    pub fn of(command: &[String], folder: &Path) -> (PinnedChecker, Vec<(PathBuf, Vec<u8>)>) {
        let (mut pinned, mut kept) = (PinnedChecker::default(), Vec::new());
        let mut pin = |path: &Path| {
            let file = path.is_file().then(|| std::fs::File::open(path))?;
            let hash = file.and_then(sha256_of).ok()?;
            let name = format!("{CHECKERS}/{hash:.12}-{}", path.file_name()?.display());
            kept.extend(read_bounded(path, KEPT_BYTES).map(|bytes| (name.clone().into(), bytes)));
            pinned.files.insert(name.clone(), hash);
            Some(name)
        };
        let (mut words, mut names_a_file) = (Vec::new(), false);
        for (index, word) in command.iter().enumerate() {
            let mut stated = word.clone();
            // A word may be a line for a shell, an option with its value, or a module for Python.
            let is_module = index > 0 && command[index - 1] == "-m";
            let parts = word.split(|c: char| c.is_whitespace() || "=;\"'".contains(c));
            for part in [&word[..]]
                .into_iter()
                .chain(parts.filter(|part| part != word))
            {
                let file = match is_module {
                    true => format!("{}.py", part.replace('.', "/")),
                    false => part.into(),
                };
                if let Some(name) = pin(&folder.join(file)) {
                    (stated, names_a_file) = (stated.replace(part, &name), true);
                }
            }
            words.push(stated);
        }
        if !names_a_file {
            let folders = std::env::var_os("PATH").unwrap_or_default();
            std::env::split_paths(&folders).find_map(|folder| pin(&folder.join(&command[0])));
        }
        pinned.command = words;
        (pinned, kept)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_pinned_by_its_contents_however_the_command_names_it() {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("check.py");
        let whole = script.display().to_string();
        for command in [
            &["./check.py"][..],
            &["python3", &whole],
            &["python3", "-m", "check"],
            &["sh", "-c", "exec python3 check.py --fast"],
        ] {
            let command = Vec::from_iter(command.iter().map(|word| word.to_string()));
            let [(before, _), (after, kept)] = ["before", "after"].map(|text| {
                std::fs::write(&script, text).unwrap();
                PinnedChecker::of(&command, folder.path())
            });
            assert_ne!(before.files, after.files, "{command:?}");
            assert!(matches!(&kept[..], [(_, text)] if text == b"after"));
            assert!(!after.command.concat().contains(&whole));
        }
    }
}
