//! Every header that a source could include, since NVRTC does not say which it read.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::cache::Key;

/// Adds the source, and each file that an `#include` could mean in any folder, whether or not a
/// condition guards it. `None` if a macro names a header, or the source cannot be read.
pub fn add_all(mut key: Key, source: &Path, folders: &[PathBuf]) -> Option<Key> {
    let gap = r"(?:[ \t]|/\*(?s:.*?)\*/)*";
    let directive = format!(
        r#"(?:(?:#|%:){gap}include(?:_next)?\b|__has_include{gap}\(){gap}(?:["<]([^">\n]+)[">])?"#
    );
    let directive = Regex::new(&directive).ok()?;
    let (mut seen, mut waiting) = (BTreeSet::new(), vec![source.to_owned()]);
    while let Some(file) = waiting.pop() {
        let bytes = fs::read(&file).ok()?;
        key = key.and(file.as_os_str().as_encoded_bytes()).and(&bytes);
        let text = String::from_utf8_lossy(&bytes)
            .replace("\\\r\n", "")
            .replace("\\\n", "");
        for found in directive.captures_iter(&text) {
            let name = found.get(1)?.as_str();
            for folder in file
                .parent()
                .into_iter()
                .chain(folders.iter().map(PathBuf::as_path))
            {
                let header = folder.join(name);
                // A link to a header finds that header's own includes beside the link.
                let identity = || {
                    Some(
                        header
                            .parent()?
                            .canonicalize()
                            .ok()?
                            .join(header.file_name()?),
                    )
                };
                if header.is_file() && seen.insert(identity()?) {
                    waiting.push(header);
                }
            }
        }
    }
    Some(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_follows_every_header_that_could_be_read() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path("inc")).unwrap();
        let mut keys = Vec::new();
        for (name, text) in [
            ("k.cu", "# /* a */ include \\\n<a.h>"),
            ("inc/a.h", "#include \"b.h\""),
            (
                "inc/b.h",
                "#include \"../inc/a.h\"\n#if __has_include(<c.h>)",
            ),
            ("inc/c.h", "1"),
            ("inc/c.h", "2"),
            ("a.h", "shadows the other"),
        ] {
            fs::write(path(name), text).unwrap();
            let key = add_all(Key::default(), &path("k.cu"), &[path("inc")]).unwrap();
            assert!(!keys.contains(&key), "{name}");
            keys.push(key);
        }
        fs::write(path("inc/c.h"), "#include HEADER").unwrap();
        assert_eq!(add_all(Key::default(), &path("k.cu"), &[path("inc")]), None);
    }
}
