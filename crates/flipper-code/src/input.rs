//! A file of GPU code, opened for scanning, patching or comparing.

use std::path::Path;

use flipper_base::error::{Cause, Error, Result};
use flipper_cubin::{Container, Cubin, Entry, Unpacker};

use super::filter::Filter;

/// A file of GPU code. Its errors name it.
pub struct Input<'a> {
    pub path: &'a Path,
    pub container: Container<'static>,
    /// Whether its ordinary data was searched too.
    pub is_searched: bool,
}

impl<'a> Input<'a> {
    /// Lists all GPU code in the file, also that which a program keeps among its ordinary data.
    pub fn open(path: &'a Path) -> Result<Input<'a>> {
        Input::new(path, Container::open_deep(path))
    }

    /// Lists only what the file's tables name, as cuobjdump does, and reads nothing but headers.
    /// If they name no cubin that `filter` takes, it is [`Input::open`].
    pub fn open_listed(path: &'a Path, filter: &Filter) -> Result<Input<'a>> {
        match Container::open(path) {
            Ok(listed)
                if listed
                    .entries()
                    .iter()
                    .any(|entry| filter.takes_cubin(entry)) =>
            {
                let input = Input::new(path, Ok(listed))?;
                Ok(Input {
                    is_searched: false,
                    ..input
                })
            }
            _ => Input::open(path),
        }
    }

    /// Code that is built into flipper.
    pub fn embedded(name: &'a Path, bytes: &'static [u8]) -> Result<Input<'a>> {
        Input::new(name, Container::parse(bytes))
    }

    fn new(
        path: &'a Path,
        container: Result<Container<'static>, flipper_cubin::Error>,
    ) -> Result<Input<'a>> {
        let container = container.map_err(|error| Error::file(path, error))?;
        Ok(Input {
            path,
            container,
            is_searched: true,
        })
    }

    /// Unpacks and parses one cubin.
    pub fn cubin<'u>(&'u self, unpacker: &'u mut Unpacker, entry: &Entry) -> Result<Cubin<'u>> {
        let cubin = unpacker
            .unpack(&self.container, entry)
            .and_then(Cubin::parse);
        cubin.map_err(|error| self.fault(entry, error))
    }

    /// The error for a fault in one entry.
    pub fn fault(&self, entry: &Entry, cause: impl Into<Cause>) -> Error {
        Error::failed(cause).within(self.place(entry))
    }

    /// The file's name, and the entry's unless it is the whole file.
    pub fn place(&self, entry: &Entry) -> String {
        if self.container.is_bare_cubin() {
            self.path.display().to_string()
        } else {
            format!("{}: {entry}", self.path.display())
        }
    }
}
