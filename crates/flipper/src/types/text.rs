//! Numbers and names as a person reads them.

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

/// `text` with its control characters escaped, so that a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A CSV cell. One that a spreadsheet would take for a formula gets a `'` before it.
pub fn as_text(mut cell: String) -> String {
    if cell.starts_with(|first: char| "=+-@".contains(first) || first.is_whitespace()) {
        cell.insert(0, '\'');
    }
    cell
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_small_amount_is_never_shown_as_zero() {
        let amounts = [17579.0, 87.895, -0.5, 0.00123, -0.0].map(super::amount);
        assert_eq!(amounts, ["17579", "87.9", "-0.5", "0.0012", "0"]);
    }
}
