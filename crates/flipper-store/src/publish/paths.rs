//! Finding paths in running text, and what stands in for them.

use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// What stands in for a folder.
pub const FOLDER: &str = "PATH";
/// A character of a path in running text.
const PART: &str = r#"[^\s"'`,;:()<>\[\]|&\\]"#;
/// How the names of files end, unlike a folder's such as `project-1.2` or `first.last`.
const EXTENSIONS: &str = "a bin c cc cpp csv cu cubin cuh cxx dat fatbin h hh hpp html inl json jsonl \
                          log md npy npz o pt ptx py raw sh so toml txt xml";

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// The pattern for what follows the start of a path. A folder's name may have spaces, so it goes on
/// over a few words to another slash, and over capitalised ones as in `First Last`.
pub fn rest() -> String {
    let word = r"[\w][\w.+@%~-]*";
    format!(r"{PART}*(?:(?: {word}){{1,3}}/{PART}*)*(?: \p{{Lu}}\p{{Ll}}+)*")
}

/// Where a text has paths that start at the root, at a home, at `..` or at a Windows drive.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        let start = r"(?:~[\w-]*|\.\.|\./[\w.-]+|\$\{?HOME\}?)?/+[\w.+@%~-]";
        let windows = r#"[A-Z]:\\[^\n"'`,;:<>|]*"#;
        let before = r#"^|[\s"'`=(,;:\[>]|\B-[A-Z]"#;
        pattern(&format!("(?:{before})({start}{}|{windows})", rest()))
    });
    let found = PATH.captures_iter(text).filter_map(|found| found.get(1));
    found.map(|path| path.start()..path.start() + length(path.as_str()))
}

/// How much of what [`rest`] took is the path. It ends at a file's name, and before a full stop.
pub fn length(found: &str) -> usize {
    let mut ends = found.match_indices(' ').map(|(at, _)| at);
    let ends_in_file = |&at: &usize| file_name(found[..at].trim_end_matches('.')).is_some();
    let end = ends.find(ends_in_file).unwrap_or(found.len());
    found[..end].trim_end_matches('.').len()
}

/// The name of the file that a path ends in, unless it may be a folder's.
pub fn file_name(path: &str) -> Option<&str> {
    let name = path.rsplit(['/', '\\']).next()?;
    let extension = Path::new(name).extension()?;
    let is_known = |known| extension.eq_ignore_ascii_case(known);
    let is_file = EXTENSIONS.split(' ').any(is_known) || name.contains(".so.");
    let is_host = path.split_once("//").is_some_and(|(_, rest)| rest == name);
    (is_file && !is_host).then_some(name)
}

pub fn shortened(path: &str) -> &str {
    file_name(path).unwrap_or(FOLDER)
}

/// Keeps only the last part of whatever looks like a path. That is too rough for most text.
pub fn without_relative(text: &str) -> String {
    static FOLDERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:[\w.+@-]+/)+(\w)"));
    FOLDERS.replace_all(text, "$1").into()
}
