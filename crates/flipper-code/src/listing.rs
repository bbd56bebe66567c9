//! Instructions as text.

use flipper_sass::{Form, Offset, Table, Word, op};

/// The instruction as nvdisasm prints it, where flipper can decode it.
pub fn decoded(table: &Table, word: Word, offset: Offset) -> Option<String> {
    match table.decode(word, offset) {
        Some(control) => Some(control.to_string()),
        None => Some(op::decode(table, word, offset).ok()?.to_string()),
    }
}

/// The instruction's text, or as much as flipper knows: its name, or else its opcode's number.
pub fn text(table: &Table, word: Word, offset: Offset) -> String {
    decoded(table, word, offset).unwrap_or_else(|| match op::mnemonic(table.target(), word) {
        Some(name) => format!("{name} (operands not decoded)"),
        None => format!("(opcode {:#05x})", word.get(Form::CODE)),
    })
}

/// The opcode in an instruction's text, without guard or modifiers.
pub fn opcode(text: &str) -> &str {
    mnemonic(text).split('.').next().unwrap_or_default()
}

/// The opcode in an instruction's text, with its modifiers.
pub fn mnemonic(text: &str) -> &str {
    text.split_whitespace()
        .find(|part| !part.starts_with('@'))
        .unwrap_or_default()
}
