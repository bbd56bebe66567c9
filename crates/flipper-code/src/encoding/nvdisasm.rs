//! Asking NVIDIA's disassembler about many words at once.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::LazyLock;

use flipper_base::error::{Error, Result};
use flipper_base::parallel;
use flipper_base::temporary::Temporary;
use flipper_sass::{Bits, Offset, Target, Word};
use regex::Regex;

use crate::compile::find_program;

/// How to get it, as a sentence ends.
pub const INSTALL: &str = "`pip install nvidia-cuda-nvdisasm` provides it, with no GPU needed";

/// Stands in for a refused word, so that the others keep their addresses.
const NOP: Word = Word(0x000f_c000_0000_0000_0000_0000_0000_7918);

static LISTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;"));
static REFUSED: LazyLock<Regex> = LazyLock::new(|| pattern(r"at address 0x([0-9a-f]+)"));
static TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r"'(SM[0-9]+[af]?)'"));
static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r", V([0-9.]+)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// A word at its place in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Placed {
    pub offset: Offset,
    pub word: Word,
}

/// An installed nvdisasm.
pub struct Nvdisasm {
    program: PathBuf,
    /// Such as `13.4.92`.
    pub version: String,
    /// The targets with 128-bit words that it knows, in order.
    pub targets: Vec<Target>,
}

impl Nvdisasm {
    /// The one on the `PATH`, in a CUDA toolkit or among Python's packages.
    pub fn find() -> Option<PathBuf> {
        find_program("nvdisasm")
    }

    /// Asks `program` for its version and targets.
    pub fn new(program: PathBuf) -> Result<Nvdisasm> {
        let mut tool = Nvdisasm {
            program,
            version: String::new(),
            targets: Vec::new(),
        };
        let (help, banner) = parallel::both(|| tool.run(["--help"]), || tool.run(["--version"]));
        let help = String::from_utf8_lossy(&help?.stdout).into_owned();
        let named = TARGET.captures_iter(&help);
        tool.targets = named.filter_map(|name| name[1].parse().ok()).collect();
        tool.targets.retain(|target| target.chip().has_long_words());
        tool.targets.sort();
        tool.targets.dedup();
        let banner = String::from_utf8_lossy(&banner?.stdout).into_owned();
        match VERSION.captures(&banner) {
            Some(version) if !tool.targets.is_empty() => tool.version = version[1].to_owned(),
            _ => return Err(Error::file(&tool.program, "it does not answer as nvdisasm")),
        }
        Ok(tool)
    }

    /// The text of each word at its own place, or `None` where the word is illegal.
    pub fn read(&self, target: Target, words: &[Placed]) -> Result<Vec<Option<String>>> {
        let twice = Vec::from_iter(words.iter().flat_map(|placed| [placed.word; 2]));
        let texts = self.disassemble(target, &twice)?;
        let each = words.iter().zip(texts.chunks(2)).enumerate();
        let each = each.map(|(index, (placed, pair))| {
            let distance = i128::from(placed.offset.0) - i128::from(Offset::of_index(2 * index).0);
            Some(moved(pair[0].as_ref()?, pair[1].as_ref()?, distance))
        });
        Ok(each
            .map(|text| text.filter(|text| !is_invalid(text)))
            .collect())
    }

    /// The text of each word, laid out from address 0; `None` where nvdisasm refuses the word.
    ///
    /// One refused word suppresses the whole listing, so those are replaced and the rest asked again.
    pub fn disassemble(&self, target: Target, words: &[Word]) -> Result<Vec<Option<String>>> {
        let file = Temporary::new(tempfile::NamedTempFile::new).map_err(Error::failed)?;
        let arch = target.to_string().replace("sm_", "SM");
        // nvdisasm refuses a word whose bits 0..63 are zero without saying where it is.
        let askable = |&word: &Word| (word.get(Bits::new(0, 63)) != 0).then_some(word);
        let mut asked: Vec<Option<Word>> = words.iter().map(askable).collect();
        loop {
            let bytes = asked.iter().flat_map(|word| word.unwrap_or(NOP).to_bytes());
            std::fs::write(file.path(), bytes.collect::<Vec<u8>>())
                .map_err(|error| Error::file(file.path(), error))?;
            let output = self.run(["-b".as_ref(), arch.as_ref(), file.path().as_os_str()])?;
            if output.status.success() {
                return self.listing(&String::from_utf8_lossy(&output.stdout), &asked);
            }
            let errors = String::from_utf8_lossy(&output.stderr);
            let refused = REFUSED.captures_iter(&errors);
            let refused = refused.filter_map(|at| asked.get_mut(index(&at[1])?)?.take());
            if refused.count() == 0 {
                let cause = errors.lines().next().unwrap_or_default().trim();
                return Err(Error::file(
                    &self.program,
                    format!("failed on {target} ({}): {cause}", output.status),
                ));
            }
        }
    }

    fn listing(&self, text: &str, asked: &[Option<Word>]) -> Result<Vec<Option<String>>> {
        let mut lines = vec![None; asked.len()];
        for line in LISTED.captures_iter(text) {
            if let Some(at) = index(&line[1]).filter(|&at| matches!(asked.get(at), Some(Some(_)))) {
                lines[at] = Some(line[2].split_whitespace().collect::<Vec<_>>().join(" "));
            }
        }
        if lines.iter().all(Option::is_none) && asked.iter().any(Option::is_some) {
            return Err(Error::file(&self.program, "it listed no instruction"));
        }
        Ok(lines)
    }

    fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Output> {
        let output = Command::new(&self.program).args(args).output();
        output.map_err(|error| {
            Error::failed(format!(
                "cannot run {}: {error}; {INSTALL}",
                self.program.display()
            ))
        })
    }
}

fn index(address: &str) -> Option<usize> {
    Some(Offset(u32::from_str_radix(address, 16).ok()?).index())
}

/// Whether nvdisasm marks a part of this text as having no meaning.
pub fn is_invalid(text: &str) -> bool {
    text.contains("INVALID") || text.contains("???")
}

/// A word's text so many bytes further on, from its texts at two successive addresses. What differs
/// between those two is an address.
fn moved(here: &str, next: &str, distance: i128) -> String {
    let parts = here.split(' ').zip(next.split(' ')).map(|(part, later)| {
        let address = i128::from_str_radix(&part.replacen("0x", "", 1), 16).ok();
        match address.filter(|_| part != later).map(|at| at + distance) {
            Some(address @ ..0) => format!("-{:#x}", -address),
            Some(address) => format!("{address:#x}"),
            None => part.to_owned(),
        }
    });
    Vec::from_iter(parts).join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_addresses_are_moved() {
        let moved = |here, next| super::moved(here, next, -0x40);
        assert_eq!(moved("BSSY B0, 0x60", "BSSY B0, 0x70"), "BSSY B0, 0x20");
        assert_eq!(moved("BRA 0x10", "BRA 0x20"), "BRA -0x30");
        assert_eq!(moved("BRA -0x10", "BRA 0x0"), "BRA -0x50");
        assert_eq!(moved("MOV R1, 0x60", "MOV R1, 0x60"), "MOV R1, 0x60");
    }
}
