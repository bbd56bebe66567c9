//! Where in its source an instruction comes from, and choosing instructions by that.

use std::cell::OnceCell;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use flipper_base::text::printable;
use flipper_cubin::{Cubin, Kernel, Lines};
use flipper_sass::Offset;
use serde::{Deserialize, Serialize};

use crate::triton::Callers;

/// What to say when a selector names a line and finds nothing.
pub const NEEDS_LINES: &str = "`line` needs code that was built with -lineinfo";

/// One line of one file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    /// The path that the compiler recorded.
    pub file: Arc<str>,
    pub line: u32,
}

/// An instruction's line, then that of each call that it was inlined at. Empty if it is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source(pub Vec<Frame>);

/// The sources of one code section's instructions.
#[derive(Clone, Debug, Default)]
pub struct SourceLines(Option<(Arc<Tables>, usize)>);

#[derive(Debug)]
struct Tables {
    lines: Lines,
    /// For a kernel of Triton's, if its PTX was found.
    callers: Option<Callers>,
}

/// A cubin's line table, which is read when it is first needed.
pub struct LineTable<'a> {
    cubin: &'a Cubin<'a>,
    /// Where the cubin lies, if it is a file of its own.
    file: Option<&'a Path>,
    tables: OnceCell<Arc<Tables>>,
}

/// Such as `hash.cu:42` or `src/hash.cu:40-50`. With no file, it is the function's own.
#[derive(Clone, Debug)]
pub struct LineChoice {
    file: Option<String>,
    lines: RangeInclusive<u32>,
}

/// The names in a path, last first. The compiler may have run on Windows.
fn names(path: &str) -> impl Iterator<Item = &str> {
    (path.rsplit(['/', '\\'])).filter(|name| !["", "."].contains(name))
}

/// Whether a file came with the CUDA toolkit, the system or a Python package.
fn is_installed(path: &str) -> bool {
    let names = Vec::from_iter(names(path));
    (0..names.len()).any(|at| match names[at..] {
        ["site-packages" | "dist-packages", ..] => true,
        ["include", "usr"] | ["include", _, "targets", ..] | ["include", "..", "bin", ..] => true,
        ["include", "cuda", ..] | ["include", _, "CUDA", ..] => true,
        ["include", toolkit, ..] => toolkit.starts_with("cuda-1"),
        [name, ..] => name.starts_with("__nv_"),
        [] => false,
    })
}

/// Such as `hash.cu:42`, without the folders.
impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = names(&self.file).next().unwrap_or_default();
        write!(f, "{}:{}", printable(name), self.line)
    }
}

impl Source {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Its frames in the user's own source, innermost first. The kernel's file always is that.
    pub fn own_frames(&self) -> impl Iterator<Item = &Frame> {
        let kernel = self.0.last().map(|frame| &frame.file);
        (self.0.iter())
            .filter(move |frame| Some(&frame.file) == kernel || !is_installed(&frame.file))
    }

    pub fn only_own(&self) -> Source {
        Source(self.own_frames().cloned().collect())
    }

    /// The innermost of those.
    pub fn own(&self) -> Option<&Frame> {
        self.own_frames().next()
    }

    /// Its text, without the middle of a long chain.
    pub fn brief(&self) -> String {
        match &self.0[..] {
            [own, middle @ .., last] if middle.len() > 1 => {
                format!("{own}, inlined through {} calls, at {last}", middle.len())
            }
            _ => self.to_string(),
        }
    }

    /// Its text after `lead`, or nothing if it is not known.
    pub fn after(&self, lead: &str) -> String {
        match self.is_empty() {
            true => String::new(),
            false => format!("{lead}{self}"),
        }
    }
}

/// Such as `lock.h:3, inlined at hash.cu:12, at hash.cu:40`.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leads = ["", ", inlined at "].into_iter();
        let mut frames = leads.chain(std::iter::repeat(", at ")).zip(&self.0);
        frames.try_for_each(|(lead, frame)| write!(f, "{lead}{frame}"))
    }
}

impl<'a> LineTable<'a> {
    pub fn new(cubin: &'a Cubin<'a>) -> LineTable<'a> {
        LineTable {
            cubin,
            file: None,
            tables: OnceCell::new(),
        }
    }

    /// A damaged table is only warned of, as the code can be read without it.
    pub fn of(&self, section: usize) -> SourceLines {
        let tables = self.tables.get_or_init(|| {
            let lines = self.cubin.lines().inspect_err(|error| {
                log::warn!("a cubin's source lines are left out, as it is {error}");
            });
            let lines = lines.unwrap_or_default();
            let is_python = lines.files().any(|file| file.ends_with(".py"));
            let callers = is_python
                .then(|| Callers::find(self.cubin, self.file))
                .flatten();
            Arc::new(Tables { lines, callers })
        });
        SourceLines(
            tables
                .lines
                .covers(section)
                .then(|| (tables.clone(), section)),
        )
    }
}

impl SourceLines {
    /// A kernel's own lines. If it has none, those of `twin`, the same source compiled with
    /// `-lineinfo`, provided that the kernel's instructions are the same there.
    pub fn of_kernel(cubin: &Cubin<'_>, kernel: &Kernel<'_>, twin: Option<&[u8]>) -> SourceLines {
        let own = LineTable::new(cubin).of(kernel.section);
        let twin = twin.filter(|_| own.is_empty());
        let Some(twin) = twin.and_then(|bytes| Cubin::parse(bytes).ok()) else {
            return own;
        };
        match twin.kernel(kernel.name) {
            Ok(Some(same)) if same.code == kernel.code => LineTable::new(&twin).of(same.section),
            _ => {
                log::warn!(
                    "-lineinfo would change this kernel's instructions, so it has no source lines; \
                     give it among the flags to test that code instead"
                );
                own
            }
        }
    }

    /// The same for a cubin that is a file of its own, beside which Triton's PTX may lie.
    pub fn of_file(cubin: &Cubin<'_>, kernel: &Kernel<'_>, file: &Path) -> SourceLines {
        let table = LineTable {
            file: Some(file),
            ..LineTable::new(cubin)
        };
        table.of(kernel.section)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn at(&self, offset: Offset) -> Source {
        let Some((tables, section)) = &self.0 else {
            return Source::default();
        };
        let frame = |(file, line): (&Arc<str>, u32)| Frame {
            file: file.clone(),
            line,
        };
        let own = Vec::from_iter(tables.lines.at(*section, offset.0).map(frame));
        let chain = (tables.callers.as_ref()).and_then(|callers| callers.at(*section, offset));
        Source(
            chain
                .filter(|chain| chain.len() > own.len())
                .map_or(own, <[Frame]>::to_vec),
        )
    }
}

impl LineChoice {
    /// Whether any frame is on a chosen line.
    pub fn takes(&self, Source(frames): &Source) -> bool {
        let is_in_file = |frame: &Frame| match &self.file {
            Some(wanted) => {
                let mut found = names(&frame.file);
                names(wanted).all(|name| found.next() == Some(name))
            }
            None => frames.last().is_some_and(|own| own.file == frame.file),
        };
        (frames.iter()).any(|frame| self.lines.contains(&frame.line) && is_in_file(frame))
    }
}

impl FromStr for LineChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<LineChoice, String> {
        let (file, lines) = match text.rsplit_once(':') {
            Some((file, lines)) => (Some(file.trim().to_owned()), lines),
            None => (None, text),
        };
        let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
        let names_a_file = file
            .as_ref()
            .is_none_or(|file| names(file).next().is_some());
        match [first, last].map(|number| number.trim().parse()) {
            [Ok(first @ 1..), Ok(last)] if first <= last && names_a_file => Ok(LineChoice {
                file,
                lines: first..=last,
            }),
            _ => Err(format!(
                "`{text}` is not a line, such as 42, hash.cu:42 or hash.cu:40-50"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_line_is_the_innermost_outside_what_is_installed() {
        for (inner, is_own) in [
            ("/work/include/lock.h", true),
            ("/work/cuda/lock.h", true),
            (
                "/usr/local/cuda/bin/../targets/x86_64-linux/include/cub/sort.cuh",
                false,
            ),
            ("/usr/local/cuda-13.0/include/sm_30_intrinsics.hpp", false),
            ("/usr/include/c++/13/cmath", false),
            (
                "/venv/lib/python3.12/site-packages/triton/language/standard.py",
                false,
            ),
        ] {
            let frame = |file: &str, line| Frame {
                file: file.into(),
                line,
            };
            let source = Source(vec![frame(inner, 1), frame("/work/k.cu", 2)]);
            assert_eq!(source.own().unwrap().line == 1, is_own, "{inner}");
        }
    }

    #[test]
    fn a_line_is_chosen_in_any_frame() {
        let frames = [("/a/lock.h", 3), ("/b/hash.cu", 12), ("/b/hash.cu", 40)];
        let frame = |(file, line): (&str, u32)| Frame {
            file: file.into(),
            line,
        };
        let source = Source(frames.map(frame).into());
        assert_eq!(
            source.to_string(),
            "lock.h:3, inlined at hash.cu:12, at hash.cu:40"
        );
        let takes = |text: &str| text.parse::<LineChoice>().unwrap().takes(&source);
        for text in ["lock.h:3", "./a/lock.h:3", "12", "hash.cu:40", "30-50"] {
            assert!(takes(text), "{text}");
        }
        for text in ["3", "ock.h:3", "b/lock.h:3", "x/a/lock.h:3", "13-39"] {
            assert!(!takes(text), "{text}");
        }
        for text in ["", "0", "hash.cu", ":3", "5-4", "hash.cu:x"] {
            assert!(text.parse::<LineChoice>().is_err(), "{text}");
        }
    }
}
