//! Giving nvcc paths that stay text.
//!
//! nvcc pastes every path into shell commands, in double quotes, and the source's real path too.
//! A path that a shell would act on is therefore reached through a link with a plain name.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};

/// The source and the folders of headers, as nvcc is to be given them.
pub struct SourcePaths {
    pub source: PathBuf,
    pub include: Vec<PathBuf>,
    /// Whether a path is relative to the scratch folder, where nvcc must then be started.
    pub is_linked: bool,
}

impl SourcePaths {
    pub fn new(
        nvcc: &Path,
        scratch: &Path,
        source: &Path,
        include: &[PathBuf],
    ) -> Result<SourcePaths, String> {
        if let Some(own) = [nvcc, scratch].into_iter().find(|path| !is_plain(path)) {
            return Err(format!(
                "a shell inside nvcc would act on the path {}; install nvcc, and point TMPDIR, \
                 where no name has $, `, \" or \\",
                own.display()
            ));
        }
        let link = |folder: &Path, name: &str| {
            symlink(folder, scratch.join(name)).map_err(|error| error.to_string())
        };
        let mut inputs = SourcePaths {
            source: source.to_owned(),
            include: Vec::new(),
            is_linked: false,
        };
        let name = source.file_name().unwrap_or_default().as_encoded_bytes();
        // gcc reads options from the file `@NAME`.
        if !is_plain(source) || name.starts_with(b"@") {
            if name.iter().any(|byte| b"\"\n\r".contains(byte)) {
                return Err("its name has a double quote or a line break; rename it".into());
            }
            // A link to the file would not do, since nvcc follows it.
            link(source.parent().unwrap_or(source), "source")?;
            inputs.source = "flipper-source.cu".into();
            inputs.is_linked = true;
            let text = [b"#include \"source/", name, b"\"\n"].concat();
            fs::write(scratch.join(&inputs.source), text).map_err(|error| error.to_string())?;
        }
        for (number, folder) in include.iter().enumerate() {
            let mut folder = path::absolute(folder).map_err(|error| error.to_string())?;
            // nvcc splits a list of folders at commas.
            if !is_plain(&folder) || folder.to_string_lossy().contains(',') {
                let name = format!("include-{number}");
                link(&folder, &name)?;
                (folder, inputs.is_linked) = (name.into(), true);
            }
            inputs.include.push(folder);
        }
        Ok(inputs)
    }
}

/// Whether a shell leaves the path alone inside double quotes, and the path that it leads to.
fn is_plain(path: &Path) -> bool {
    let is_active = |c: char| c.is_control() || "$`\"\\".contains(c);
    let is_text = |path: &Path| path.to_str().is_some_and(|text| !text.contains(is_active));
    is_text(path) && path.canonicalize().ok().is_none_or(|real| is_text(&real))
}
