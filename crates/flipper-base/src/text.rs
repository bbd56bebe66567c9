//! Numbers and names as a person reads them.

use std::borrow::Cow;

/// A number with at most one decimal, or with two significant digits if it is small.
pub fn amount(value: f64) -> String {
    let decimals = if value == 0.0 {
        0.0
    } else {
        (1.0 - value.abs().log10().floor()).clamp(1.0, 9.0)
    };
    let scale = 10f64.powf(decimals);
    ((value * scale).round() / scale + 0.0).to_string()
}

pub fn signed(value: f64) -> String {
    format!("{}{}", if value > 0.0 { "+" } else { "" }, amount(value))
}

/// Such as `1 site` and `2 sites`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few offsets.
pub fn offsets(offsets: &[u32]) -> String {
    const SHOWN: usize = 6;
    let shown: Vec<String> = offsets
        .iter()
        .take(SHOWN)
        .map(|offset| format!("{offset:#x}"))
        .collect();
    match offsets.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Every one of some rising numbers, such as `40-61, 64`.
pub fn ranges(numbers: impl IntoIterator<Item = impl Into<usize>>) -> String {
    let numbers = Vec::from_iter(numbers.into_iter().map(Into::into));
    let runs = numbers.chunk_by(|before, after| before + 1 == *after);
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(runs.map(range)).join(", ")
}

/// `text` on one line, with its control characters escaped.
pub fn printable(text: &str) -> String {
    escaped(text, |_| false).into_owned()
}

/// A word as it must be typed into a shell, so that a printed command can be pasted.
pub fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")).into(),
    }
}

/// A path as a command's argument: [`quoted`], and not to be taken for an option.
pub fn argument(path: impl AsRef<std::path::Path>) -> String {
    let path = path.as_ref().to_string_lossy();
    let start = if path.starts_with('-') { "./" } else { "" };
    format!("{start}{}", quoted(&path))
}

/// A whole page or message, with every control character escaped but newline and tab. All text
/// passes through this as it leaves flipper, so that no name can drive a terminal or break XML.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escaped(text, |character| matches!(character, '\n' | '\t'))
}

/// Whether it has no place in a terminal or in XML.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}')
}

fn escaped(text: &str, spared: fn(char) -> bool) -> Cow<'_, str> {
    let is_escaped = |character| is_unprintable(character) && !spared(character);
    if !text.contains(is_escaped) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_escaped(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown.into()
}

/// A CSV cell, [`printable`]. One that a spreadsheet would take for a formula gets a `'` before it.
pub fn as_text(mut cell: String) -> String {
    if cell.starts_with(|first: char| "=+-@".contains(first) || first.is_whitespace()) {
        cell.insert(0, '\'');
    }
    match escaped(&cell, |_| false) {
        Cow::Owned(changed) => changed,
        Cow::Borrowed(_) => cell,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_range_has_both_its_ends() {
        let bits: [u8; 6] = [0, 5, 6, 7, 126, 127];
        assert_eq!(super::ranges(bits), "0, 5-7, 126-127");
    }

    #[test]
    fn a_shell_gives_back_a_quoted_word() {
        for word in [
            "plain/a.toml",
            "my run",
            "it's",
            "$(id) `id` *;\"\\",
            "~",
            "#",
            "",
        ] {
            let line = format!("printf '[%s]' {}", super::quoted(word));
            let said = std::process::Command::new("sh")
                .args(["-c", &line])
                .output();
            assert_eq!(said.unwrap().stdout, format!("[{word}]").as_bytes());
        }
    }

    #[test]
    fn a_small_amount_is_never_shown_as_zero() {
        let amounts = [17579.0, 87.895, -0.5, 0.00123, -0.0].map(super::amount);
        assert_eq!(amounts, ["17579", "87.9", "-0.5", "0.0012", "0"]);
    }
}
