//! A run of words, some of which are code, links or a coloured status.

use flipper_core::Verdict;

use super::Level;

/// What a colour says, on the page and in plots. Words always say it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tone {
    #[default]
    Plain,
    Same,
    Open,
    Changed,
    Bad,
}

impl Tone {
    pub fn of(verdict: Verdict) -> Tone {
        match verdict {
            Verdict::NoEffect => Tone::Same,
            Verdict::Effect | Verdict::PredictedEffect => Tone::Changed,
            Verdict::Inconclusive | Verdict::NotRun | Verdict::Withheld => Tone::Open,
            Verdict::PredictedSame | Verdict::Unmodelled | Verdict::Skipped => Tone::Plain,
            Verdict::Fault
            | Verdict::Hang
            | Verdict::Rejected
            | Verdict::PredictedFault
            | Verdict::PredictedHang => Tone::Bad,
        }
    }

    /// For a question that came out well. Only hardware can earn green.
    pub fn well(on_hardware: bool) -> Tone {
        if on_hardware { Tone::Same } else { Tone::Plain }
    }

    pub fn colour(self) -> &'static str {
        match self {
            Tone::Plain => "#5f6b76",
            Tone::Same => "#00785a",
            Tone::Open => "#8a6d00",
            Tone::Changed => "#c45000",
            Tone::Bad => "#b3123f",
        }
    }
}

/// Made from a string, what is in backquotes becomes code. Join texts with `+`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text(pub(super) Vec<Span>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Span {
    Plain(String),
    Code(String),
    Strong(String),
    /// Highlighted, as the changed digits of a word are.
    Marked(String),
    Status(Tone, String),
    Link {
        target: String,
        text: Text,
    },
    /// Small print on a line of its own, which a brief summary leaves out.
    Detail(Text),
}

impl Text {
    /// Text in which a backquote is only a backquote.
    pub fn literal(text: impl Into<String>) -> Text {
        Text(vec![Span::Plain(text.into())])
    }

    pub fn code(code: impl Into<String>) -> Text {
        Text(vec![Span::Code(code.into())])
    }

    pub fn strong(text: impl Into<String>) -> Text {
        Text(vec![Span::Strong(text.into())])
    }

    pub fn marked(text: impl Into<String>) -> Text {
        Text(vec![Span::Marked(text.into())])
    }

    /// A coloured word or two.
    pub fn status(tone: Tone, words: impl Into<String>) -> Text {
        Text(vec![Span::Status(tone, words.into())])
    }

    /// `target` is `#id`, or a file's path from the page.
    pub fn link(target: impl Into<String>, text: impl Into<Text>) -> Text {
        let (target, text) = (target.into(), text.into());
        Text(vec![Span::Link { target, text }])
    }

    /// Adds small print, which only `--verbose` and the page show.
    pub fn with_detail(mut self, detail: impl Into<Text>) -> Text {
        let detail = detail.into();
        if !detail.is_empty() {
            self.0.push(Span::Detail(detail));
        }
        self
    }

    pub fn join(parts: impl IntoIterator<Item = Text>, separator: &str) -> Text {
        let parts = parts.into_iter().filter(|part| !part.is_empty());
        let joined = parts.reduce(|all, part| all + Text::literal(separator) + part);
        joined.unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.plain(Level::Page).is_empty()
    }

    /// Its words alone. Detail starts a new line.
    pub fn plain(&self, level: Level) -> String {
        let words = |span: &Span| match span {
            Span::Plain(words)
            | Span::Code(words)
            | Span::Strong(words)
            | Span::Marked(words)
            | Span::Status(_, words) => words.clone(),
            Span::Link { text, .. } => text.plain(level),
            Span::Detail(_) if level == Level::Brief => String::new(),
            Span::Detail(text) => format!("\n{}", text.plain(level)),
        };
        self.0.iter().map(words).collect()
    }

    /// Its colour, if it is only a status.
    pub(super) fn tone(&self) -> Option<Tone> {
        match self.0[..] {
            [Span::Status(tone, _)] => Some(tone),
            _ => None,
        }
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Text {
        if !text.matches('`').count().is_multiple_of(2) {
            return Text::literal(text);
        }
        let parts = text.split('`').enumerate();
        let span = |(index, part): (usize, &str)| match index.is_multiple_of(2) {
            true => Span::Plain(part.into()),
            false => Span::Code(part.into()),
        };
        Text(
            parts
                .filter(|(_, part)| !part.is_empty())
                .map(span)
                .collect(),
        )
    }
}

impl From<String> for Text {
    fn from(text: String) -> Text {
        text.as_str().into()
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Text {
        text.as_str().into()
    }
}

impl From<Verdict> for Text {
    fn from(verdict: Verdict) -> Text {
        Text::status(Tone::of(verdict), verdict.name())
    }
}

impl<T: Into<Text>> std::ops::Add<T> for Text {
    type Output = Text;

    fn add(mut self, more: T) -> Text {
        self.0.append(&mut more.into().0);
        self
    }
}
