//! Errors, and the exit codes that tell findings from breakage.

use std::fmt::Display;
use std::path::Path;

/// The process's exit code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
pub enum Exit {
    /// Done; nothing contradicted an expectation.
    #[default]
    Done = 0,
    /// The job could not be done.
    Failed = 1,
    /// The command line or the experiment file is wrong.
    Usage = 2,
    /// An expectation was contradicted.
    Contradicted = 3,
    /// An expected verdict was left inconclusive.
    Inconclusive = 4,
    /// The baseline or a control failed.
    Void = 5,
}

impl serde::Serialize for Exit {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(*self as u8)
    }
}

impl<'de> serde::Deserialize<'de> for Exit {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Exit, D::Error> {
        let exit = Exit::from_repr(u8::deserialize(deserializer)?.into());
        exit.ok_or_else(|| serde::de::Error::custom("no such exit code"))
    }
}

impl From<flipper_gpu::Error> for Error {
    fn from(error: flipper_gpu::Error) -> Error {
        match error {
            flipper_gpu::Error::NoSuchDevice { .. } => Error::usage(error),
            _ => Error::failed(error),
        }
    }
}

/// Why a command stopped.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub exit: Exit,
    /// The whole story, with the source's own words at its end.
    pub message: String,
    pub source: Option<Cause>,
}

/// Another error, or just a text.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The user asked for something that makes no sense.
    pub fn usage(message: impl Display) -> Error {
        Error {
            exit: Exit::Usage,
            message: message.to_string(),
            source: None,
        }
    }

    /// The request makes sense but cannot be carried out.
    pub fn failed(cause: impl Into<Cause>) -> Error {
        let cause = cause.into();
        Error {
            exit: Exit::Failed,
            message: cause.to_string(),
            source: Some(cause),
        }
    }

    /// A file cannot be read, written or understood.
    pub fn file(path: &Path, cause: impl Into<Cause>) -> Error {
        Error::failed(cause).within(path.display())
    }

    /// The same error, saying first where it arose.
    pub fn within(self, place: impl Display) -> Error {
        Error {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }
}

/// The candidate that is spelt most like `word`.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .min_by_key(|candidate| strsim::damerau_levenshtein(&word, &candidate.to_lowercase()))
}
