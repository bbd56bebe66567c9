//! The paths that a compiler leaves in a cubin.

use std::ops::Range;
use std::sync::LazyLock;

use flipper_cubin::Cubin;
use regex::bytes::Regex;

/// How the names of source files end.
const SOURCE: &str = r"\.(?:cu|cuh|h|hh|hpp|inl|c|cc|cpp|cxx|py|ptx)";
/// A byte of a path within a string.
const BYTE: &str = r#"[^\x00-\x1f"]"#;

fn pattern(text: String) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("a valid pattern")
}

/// Where a cubin's debugging sections hold text.
#[derive(Default)]
pub struct Places {
    /// Folders, whether alone or before a file's name.
    pub folders: Vec<Range<usize>>,
    /// All the text in which another name could stand.
    pub text: Vec<Range<usize>>,
}

impl Places {
    /// A file that is no cubin has none.
    pub fn of(bytes: &[u8]) -> Places {
        Places::find(bytes).unwrap_or_default()
    }

    fn find(bytes: &[u8]) -> Result<Places, flipper_cubin::Error> {
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            let before_file = format!(r#"[\x00"]([^\x00-\x20"/*]{BYTE}*)/[\w.+-]+{SOURCE}\b"#);
            let absolute = format!(r#"(?:^|[\x00" =]|-I)(/[^\x00-\x20"/*]{BYTE}+)"#);
            pattern(format!("{absolute}|{before_file}"))
        });
        static FILE: LazyLock<Regex> = LazyLock::new(|| pattern(format!("/[^/ ]+{SOURCE}$")));
        let cubin = Cubin::parse(bytes)?;
        let [mut folders, mut text] = cubin.line_table_names()?;
        for file in &text {
            let slash = bytes[file.clone()].iter().rposition(|&byte| byte == b'/');
            folders.extend(slash.map(|slash| file.start..file.start + slash));
        }
        for (name, section) in cubin.debug_sections()? {
            let holds_strings = ["_str", "debug_info", "_txt", "tkinfo"];
            if !holds_strings.iter().any(|end| name.ends_with(end)) && !name.contains("_txt.") {
                continue;
            }
            for found in PATH.captures_iter(&bytes[section.clone()]) {
                for path in found.iter().skip(1).flatten() {
                    let file = FILE.find(path.as_bytes());
                    let length = file.map_or(path.len(), |file| file.start());
                    let start = section.start + path.start();
                    folders.push(start..start + length);
                }
            }
            text.push(section);
        }
        Ok(Places { folders, text })
    }
}

/// The whole paths of source files in any part of a cubin, such as those that `assert` prints.
/// The system's and the toolkit's own headers are nobody's.
pub fn source_paths(bytes: &[u8]) -> impl Iterator<Item = String> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        pattern(format!(
            r"/[\w.\x80-\xff-]+/(?:{BYTE}*/)?[\w.+-]+{SOURCE}\x00"
        ))
    });
    let paths = PATH.find_iter(bytes).map(|found| found.as_bytes());
    let paths = paths.filter(|path| !path.starts_with(b"/usr/") && !path.starts_with(b"/_"));
    paths.map(|path| String::from_utf8_lossy(&path[..path.len() - 1]).into())
}
