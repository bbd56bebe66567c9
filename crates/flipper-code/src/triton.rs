//! The callers of Triton's own functions. Its cubins name only the innermost line, such as one of
//! `standard.py`. The PTX that it keeps beside each has the whole chain, in comments.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use flipper_base::file::read_bounded;
use flipper_cubin::{Cubin, Lines};
use flipper_sass::Offset;

use crate::source::Frame;

const MOST_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub struct Callers {
    /// Each instruction's line of PTX.
    ptx_lines: Lines,
    /// By the line of PTX from which they hold, innermost first.
    frames: BTreeMap<u32, Vec<Frame>>,
}

impl Callers {
    /// From the PTX beside the cubin's `file`, or in the cache of Triton or of torch.compile.
    pub fn find(cubin: &Cubin<'_>, file: Option<&Path>) -> Option<Callers> {
        let [name] = cubin.kernel_names()[..] else {
            return None;
        };
        let read = |path: &Path| read_bounded(path, MOST_BYTES).ok();
        let name = format!("{name}.cubin");
        let entries = caches().into_iter().flat_map(|cache| folders(&cache));
        let cached = entries.map(|entry| entry.join(&name));
        let cached =
            cached.filter(|path| read(path).is_some_and(|bytes| bytes.starts_with(cubin.bytes())));
        let mut candidates = file.map(Path::to_owned).into_iter().chain(cached);
        let ptx = candidates.find_map(|path| {
            let ptx = String::from_utf8(read(&path.with_extension("ptx"))?).ok()?;
            is_source_of(cubin, &ptx).then_some(ptx)
        })?;
        Some(Callers {
            ptx_lines: cubin.ptx_lines().ok()?,
            frames: frames(&ptx),
        })
    }

    pub fn at(&self, section: usize, offset: Offset) -> Option<&[Frame]> {
        let (_, line) = self.ptx_lines.at(section, offset.0).next()?;
        let (_, frames) = self.frames.range(..=line).next_back()?;
        Some(&frames[..]).filter(|frames| !frames.is_empty())
    }
}

fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}

fn caches() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    let home = variable("TRITON_HOME").or_else(env::home_dir);
    let user = env::var("USER").or_else(|_| env::var("LOGNAME"));
    let usual = format!("torchinductor_{}", user.as_deref().unwrap_or("root"));
    let inductor = variable("TORCHINDUCTOR_CACHE_DIR").unwrap_or(env::temp_dir().join(usual));
    let triton = [
        variable("TRITON_CACHE_DIR"),
        home.map(|home| home.join(".triton/cache")),
    ];
    // torch.compile has one for each GPU.
    (triton
        .into_iter()
        .flatten()
        .chain(folders(&inductor.join("triton"))))
    .collect()
}

/// A cubin with lines holds its PTX, line for line, without the comments and the `.loc`s.
fn is_source_of(cubin: &Cubin<'_>, ptx: &str) -> bool {
    let (kept, mut lines) = (cubin.ptx_text(), ptx.lines());
    let agrees = |kept: &[u8]| {
        let line = lines.next().unwrap_or_default();
        line.trim_start().as_bytes().starts_with(kept.trim_ascii())
    };
    !kept.is_empty() && kept.split(|&byte| byte == 0).all(agrees)
}

/// Reads such lines as `.loc 2 293 36 // standard.py:293:36 @[ kern.py:7:19 ]`.
fn frames(ptx: &str) -> BTreeMap<u32, Vec<Frame>> {
    let directives = |name: &'static str| {
        let numbered = (1..).zip(ptx.lines());
        numbered.filter_map(move |(number, line)| Some((number, line.trim().strip_prefix(name)?)))
    };
    let paths = directives(".file").filter_map(|(_, rest)| rest.split('"').nth(1));
    let by_name = |path: &str| {
        (
            path.rsplit('/').next().unwrap_or(path).to_owned(),
            path.into(),
        )
    };
    let paths = HashMap::<String, Arc<str>>::from_iter(paths.map(by_name));
    let frame = |place: &str| {
        let place = place.trim_end_matches([']', ' ']).trim();
        let (file, rest) = place.split_once(':')?;
        Some(Frame {
            file: paths.get(file).cloned().unwrap_or_else(|| file.into()),
            line: rest
                .split(':')
                .next()?
                .parse()
                .ok()
                .filter(|&line| line > 0)?,
        })
    };
    let chain = |rest: &str| {
        let (_, comment) = rest.split_once("//").unwrap_or_default();
        comment.split("@[").filter_map(frame).collect()
    };
    let locations = directives(".loc").filter(|(_, rest)| rest.starts_with(char::is_whitespace));
    locations
        .map(|(number, rest)| (number, chain(rest)))
        .collect()
}

#[cfg(test)]
mod tests {
    use flipper_sass::Word;

    use super::*;
    use crate::source::SourceLines;
    use crate::sync::is_block_barrier;

    /// Triton 3.6 made the PTX, from a kernel that reduces on its lines 7, 9, 11 and 12.
    #[test]
    fn barriers_in_tritons_own_functions_are_placed_at_their_calls() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../flipper/tests/fixtures");
        let file = fixtures.join("lines/ln_softmax.cubin");
        let bytes = fs::read(&file).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        let kernel = cubin.kernel("ln_softmax").unwrap().unwrap();
        let lines = SourceLines::of_file(&cubin, &kernel, &file);
        let barriers = Word::all(kernel.code).filter(|&(_, word)| is_block_barrier(word));
        let mut places =
            Vec::from_iter(barriers.map(|(at, _)| lines.at(at).own().unwrap().to_string()));
        places.dedup();
        assert_eq!(
            places,
            [7, 9, 11, 12].map(|line| format!("ln_softmax.py:{line}"))
        );

        let ptx = fs::read_to_string(file.with_extension("ptx")).unwrap();
        assert!(!is_source_of(
            &cubin,
            &ptx.replacen("bar.sync", "\nbar.sync", 1)
        ));
    }
}
