//! Holding the code that was read from the GPU against the image that was loaded.

use std::collections::BTreeMap;

use flipper_base::file::sha256;
use flipper_core::judge::record::{ReadBack, Rewritten};
use flipper_core::plan::Subject;
use flipper_sass::{Field, Offset, Word};

const DIGEST_DIGITS: usize = 16;

/// The words that a copy of the kernel has in place of the original's.
pub type Words = [(Offset, Word)];

/// What was loaded and what was found.
pub struct CodeReading<'a> {
    pub subject: &'a Subject,
    /// The change under test,
    pub patch: &'a Words,
    /// and all that the image had in place of the original's words, that included.
    pub words: &'a Words,
    pub found: &'a [u8],
}

impl CodeReading<'_> {
    /// The words that are not as they were loaded, but for those that the loader has to write.
    pub fn rewritten(&self) -> Vec<Rewritten> {
        let mut image = self.subject.original().to_vec();
        for (offset, word) in self.words {
            image[offset.0 as usize..][..Word::BYTES].copy_from_slice(&word.to_bytes());
        }
        if image == self.found {
            return Vec::new();
        }
        let differs = |(offset, loaded): (Offset, Word)| {
            let found = Word::at(self.found, offset).unwrap_or(Word(0));
            let is_loaders = self.subject.is_relocated(offset)
                && Word::at(self.subject.original(), offset) == Some(loaded);
            (found != loaded && !is_loaders).then_some(Rewritten {
                offset: offset.0,
                loaded,
                found,
            })
        };
        Word::all(&image).filter_map(differs).collect()
    }

    pub fn state(&self) -> ReadBack {
        let rewritten = self.rewritten();
        let Some(first) = rewritten.first().map(|word| word.offset) else {
            return ReadBack::Intact;
        };
        let patch = BTreeMap::from_iter(self.patch.iter().copied());
        let is_patched = |word: &Rewritten| patch.contains_key(&Offset(word.offset));
        let is_restored = |word: &Rewritten| {
            is_patched(word)
                && Word::at(self.subject.original(), Offset(word.offset)) == Some(word.found)
        };
        let words = rewritten.len();
        match rewritten.iter().find(|word| !is_restored(word)) {
            None => ReadBack::Restored(rewritten.iter().map(|word| word.offset).collect()),
            Some(other) if rewritten.iter().any(is_patched) => ReadBack::Different {
                words,
                first: other.offset,
            },
            Some(_) => ReadBack::Elsewhere {
                words,
                first,
                steering: rewritten
                    .iter()
                    .find(|word| steers(word))
                    .map(|word| word.offset),
                digest: digest(&rewritten),
            },
        }
    }
}

/// Whether the change could send lanes another way, or alter where they wait.
fn steers(&Rewritten { loaded, found, .. }: &Rewritten) -> bool {
    let below_scheduling = Field::STALL.bits.mask().trailing_zeros();
    let is_control = |word: Word| word.operation().is_control();
    (loaded.0 ^ found.0).trailing_zeros() < below_scheduling
        && (is_control(loaded) || is_control(found))
}

fn digest(rewritten: &[Rewritten]) -> String {
    let bytes =
        |word: &Rewritten| [&word.offset.to_le_bytes()[..], &word.found.to_bytes()].concat();
    let mut digest = sha256(&Vec::from_iter(rewritten.iter().flat_map(bytes)));
    digest.truncate(DIGEST_DIGITS);
    digest
}
