//! Walking a TOML file so that every complaint can point at its line.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use flipper_base::error::{Error, Result, nearest};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::buffer::Number;

/// An experiment file's text, and what to call it.
#[derive(Clone, Debug)]
pub struct FileText {
    pub name: String,
    pub text: String,
}

/// A range of bytes of a [`FileText`].
pub type FileSpan = Range<usize>;

impl FileText {
    /// A usage error that shows the line at fault.
    pub fn error(&self, span: &FileSpan, message: impl Display) -> Error {
        // A whole table is pointed at by its first line.
        let rest = self.text.get(span.clone()).unwrap_or_default();
        let first_line = span.start..span.start + rest.find(['\r', '\n']).unwrap_or(rest.len());
        let snippet = Snippet::source(self.text.as_str())
            .path(self.name.as_str())
            .annotation(AnnotationKind::Primary.span(first_line));
        let report = Level::ERROR
            .no_name()
            .primary_title(message.to_string())
            .element(snippet);
        Error::usage(Renderer::plain().render(&[report]))
    }

    pub fn parse(&self) -> Result<Spanned<DeValue<'_>>> {
        let table = DeTable::parse(&self.text)
            .map_err(|error| self.error(&error.span().unwrap_or(0..0), error.message()))?;
        Ok(Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }
}

/// A value, with the key that it stands under.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub source: &'a FileText,
    pub key: &'a str,
    pub value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn span(&self) -> FileSpan {
        self.value.span()
    }

    pub fn error(&self, message: impl Display) -> Error {
        self.source.error(&self.span(), message)
    }

    pub fn expected(&self, what: impl Display) -> Error {
        self.error(format!("`{}` must be {what}", self.key))
    }

    /// This table, which may hold only these keys.
    pub fn table(self, keys: &[&str]) -> Result<Node<'a>> {
        let table = self
            .value
            .get_ref()
            .as_table()
            .ok_or_else(|| self.expected("a table"))?;
        let Some(unknown) = table
            .keys()
            .find(|key| !keys.contains(&key.get_ref().as_ref()))
        else {
            return Ok(self);
        };
        let near = nearest(unknown.get_ref(), keys.iter().copied()).unwrap_or_default();
        let message = format!(
            "unknown key `{}`; did you mean `{near}`? The keys here are {}",
            unknown.get_ref(),
            keys.join(", ")
        );
        Err(self.source.error(&unknown.span(), message))
    }

    /// The entries of this table, of which there must be some.
    pub fn entries(self) -> Result<Vec<Node<'a>>> {
        let table = self
            .value
            .get_ref()
            .as_table()
            .filter(|table| !table.is_empty());
        let table = table.ok_or_else(|| self.expected("a table with at least one key"))?;
        Ok(table
            .iter()
            .map(|(key, value)| Node {
                key: key.get_ref(),
                value,
                ..self
            })
            .collect())
    }

    pub fn get(self, key: &'a str) -> Option<Node<'a>> {
        Some(Node {
            key,
            value: self.value.get_ref().get(key)?,
            ..self
        })
    }

    pub fn require(self, key: &'a str) -> Result<Node<'a>> {
        self.get(key)
            .ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    /// Reads `key`, if it is there.
    pub fn read<T>(
        self,
        key: &'a str,
        read: impl FnOnce(Node<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The only one of `keys` that is there.
    pub fn one_of(self, keys: &[&'a str]) -> Result<Node<'a>> {
        let given: Vec<Node<'a>> = keys.iter().filter_map(|key| self.get(key)).collect();
        match given[..] {
            [only] => Ok(only),
            [] => Err(self.error(format!("one of `{}` is needed", keys.join("`, `")))),
            [a, b, ..] => Err(b.error(format!("give `{}` or `{}`, not both", a.key, b.key))),
        }
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(self) -> Vec<Node<'a>> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| Node { value, ..self }).collect(),
            None => vec![self],
        }
    }

    /// Like [`Node::items`], where an empty list would mean nothing.
    pub fn some_items(self) -> Result<Vec<Node<'a>>> {
        let items = Some(self.items()).filter(|items| !items.is_empty());
        items.ok_or_else(|| self.error(format!("`{}` is an empty list", self.key)))
    }

    pub fn text(self) -> Result<&'a str> {
        let text = self
            .value
            .get_ref()
            .as_str()
            .filter(|text| !text.trim().is_empty());
        text.ok_or_else(|| self.expected("a string that is not empty"))
    }

    pub fn number(self) -> Result<Number> {
        let number = match self.value.get_ref() {
            DeValue::Integer(i) => i128::from_str_radix(i.as_str(), i.radix())
                .ok()
                .map(Number::Integer),
            DeValue::Float(float) => float.as_str().parse().ok().map(Number::Float),
            DeValue::Boolean(truth) => Some(Number::Integer((*truth).into())),
            _ => None,
        };
        number.ok_or_else(|| self.expected("a number"))
    }

    pub fn integer<T>(self, range: RangeInclusive<T>) -> Result<T>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        let integer = match self.number() {
            Ok(Number::Integer(integer)) => T::try_from(integer).ok().filter(|i| range.contains(i)),
            _ => None,
        };
        integer.ok_or_else(|| {
            self.expected(format!(
                "a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        })
    }

    pub fn positive(self) -> Result<f64> {
        let number = self.number().ok().map(Number::to_float);
        let number = number.filter(|number| number.is_finite() && *number > 0.0);
        number.ok_or_else(|| self.expected("a number above 0"))
    }

    /// A string or a number, as the command line would give it.
    pub fn word(self) -> Result<String> {
        let word = self
            .text()
            .map(str::to_owned)
            .or_else(|_| self.number().map(|n| n.to_string()));
        word.map_err(|_| self.expected("a name or a number"))
    }

    /// One of an enum's variants, by its name.
    pub fn variant<T: Copy + strum::VariantArray + Into<&'static str>>(self) -> Result<T> {
        self.choice(&Vec::from_iter(
            T::VARIANTS.iter().map(|&variant| (variant.into(), variant)),
        ))
    }

    /// One of some names, in any letter case.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text().unwrap_or_default().trim();
        let found = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            self.expected(format!("one of \"{}\"", names.join("\", \"")))
        })
    }
}
