//! What a launch in the model left in its observed buffers, compared a page at a time.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use flipper_base::error::{Error, Result};
use flipper_core::buffer::Difference;
use flipper_core::plan::Subject;
use flipper_core::spec::Argument;
use flipper_model::Contents;

use super::Buffers;

/// One for each of the job's buffers. Those that are not observed are empty.
pub struct Outputs<'a>(Vec<Output<'a>>);

enum Output<'a> {
    InMemory(Contents<'a>),
    /// A temporary file, and its length.
    OnDisk(File, usize),
}

type Page<'p> = Result<Cow<'p, [u8]>>;

impl<'a> Outputs<'a> {
    pub fn new(buffers: impl Iterator<Item = Contents<'a>>) -> Outputs<'a> {
        Outputs(buffers.map(Output::InMemory).collect())
    }

    /// Buffers that a GPU gave.
    pub fn borrowing(buffers: &'a [impl AsRef<[u8]>]) -> Outputs<'a> {
        Outputs::new(buffers.iter().map(|bytes| Cow::from(bytes.as_ref()).into()))
    }

    /// The memory that they take, beyond the buffers that the launch began with.
    pub fn size(&self) -> usize {
        let size = |output: &Output<'_>| match output {
            Output::InMemory(contents) => contents.copied_bytes(),
            Output::OnDisk(..) => 0,
        };
        self.0.iter().map(size).sum()
    }

    /// Moves them to temporary files. Where none can be written, they stay in memory.
    pub fn put_away(&mut self) {
        for output in &mut self.0 {
            if let Output::InMemory(contents) = output
                && contents.copied_bytes() > 0
                && let Ok(written) = write(contents)
            {
                *output = written;
            }
        }
    }

    pub fn to_buffers(&self) -> Result<Buffers> {
        self.0.iter().map(Output::to_vec).collect()
    }

    /// Whether every byte agrees.
    pub fn equals(&self, other: &Outputs<'_>) -> Result<bool> {
        for (own, other) in self.0.iter().zip(&other.0) {
            for (own, other) in own.pages().zip(other.pages()) {
                if !is_same(&own?, &other?) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// As [`Subject::differences`], with these as the original's.
    pub fn differences(&self, subject: &Subject, found: &Outputs<'_>) -> Result<Vec<Difference>> {
        let mut all = Vec::new();
        for (argument, (original, found)) in subject.buffers().zip(self.0.iter().zip(&found.0)) {
            if !argument.is_compared() || subject.is_unordered(&argument.name) {
                continue;
            }
            let mut sum: Option<Difference> = None;
            for (number, pages) in original.pages().zip(found.pages()).enumerate() {
                let (original, found) = (pages.0?, pages.1?);
                let differs = !is_same(&original, &found);
                let here = differs.then(|| argument.difference([&original, &found]));
                match (here.flatten(), &mut sum) {
                    (None, _) => {}
                    (Some(here), Some(sum)) => sum.count += here.count,
                    (Some(here), None) => {
                        let first = number * Contents::PAGE / argument.element.size() + here.first;
                        sum = Some(Difference { first, ..here });
                    }
                }
            }
            all.extend(sum.map(|difference| subject.as_told(difference)));
        }
        if !subject.spec.compare.is_empty() && !self.equals(found)? {
            all.extend(subject.differences(&self.unordered(subject)?, &found.unordered(subject)?));
        }
        Ok(all)
    }

    /// Those that can only be compared whole. The others are empty.
    fn unordered(&self, subject: &Subject) -> Result<Buffers> {
        let whole = |(argument, output): (&Argument, &Output<'_>)| match subject
            .is_unordered(&argument.name)
        {
            true => output.to_vec(),
            false => Ok(Vec::new()),
        };
        subject.buffers().zip(&self.0).map(whole).collect()
    }

    /// Whether these, which some blocks only have written, change an element, and change none to
    /// anything else than the `whole` launch does.
    pub fn are_part_of(&self, subject: &Subject, whole: &Outputs<'_>) -> Result<bool> {
        let mut changes = false;
        let buffers = subject.buffers().zip(&subject.job.buffers);
        for ((argument, buffer), (part, whole)) in buffers.zip(self.0.iter().zip(&whole.0)) {
            let pages = part.pages().zip(whole.pages());
            for (initial, (part, whole)) in buffer.initial.chunks(Contents::PAGE).zip(pages) {
                let (part, whole, size) = (part?, whole?, argument.element.size());
                if !argument.is_compared() || is_same(initial, &part) {
                    continue;
                }
                let elements = part.chunks(size).zip(whole.chunks(size));
                let mut changed = elements
                    .zip(initial.chunks(size))
                    .filter(|(pair, was)| pair.0 != *was);
                if changed.any(|((part, whole), _)| argument.difference([whole, part]).is_some()) {
                    return Ok(false);
                }
                changes = true;
            }
        }
        Ok(changes)
    }
}

impl Output<'_> {
    fn len(&self) -> usize {
        match self {
            Output::InMemory(contents) => contents.pages().map(<[u8]>::len).sum(),
            Output::OnDisk(_, len) => *len,
        }
    }

    fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.len());
        for page in self.pages() {
            bytes.extend_from_slice(&page?);
        }
        Ok(bytes)
    }

    fn pages(&self) -> Box<dyn Iterator<Item = Page<'_>> + '_> {
        match self {
            Output::InMemory(contents) => Box::new(contents.pages().map(|page| Ok(page.into()))),
            Output::OnDisk(file, len) => {
                Box::new((0..*len).step_by(Contents::PAGE).map(move |at| {
                    let mut page = vec![0; Contents::PAGE.min(len - at)];
                    match file.read_exact_at(&mut page, at as u64) {
                        Ok(()) => Ok(page.into()),
                        Err(error) => {
                            Err(Error::failed(error).within("the model's temporary file"))
                        }
                    }
                }))
            }
        }
    }
}

/// Pages that no run wrote are one and the same.
fn is_same(a: &[u8], b: &[u8]) -> bool {
    std::ptr::eq(a, b) || a == b
}

fn write(contents: &Contents<'_>) -> io::Result<Output<'static>> {
    let (mut file, mut len) = (BufWriter::with_capacity(1 << 20, tempfile::tempfile()?), 0);
    for page in contents.pages() {
        file.write_all(page)?;
        len += page.len();
    }
    Ok(Output::OnDisk(file.into_inner()?, len))
}
