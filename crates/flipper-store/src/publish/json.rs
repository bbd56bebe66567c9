//! Changing the strings of a JSON document, and no other byte of it.

/// Replaces each string value for which `change` gives another. It is told the keys that lead there.
pub fn map_strings(json: &str, mut change: impl FnMut(&[&str], &str) -> Option<String>) -> String {
    let (bytes, mut keys) = (json.as_bytes(), Vec::new());
    let (mut changed, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' => keys.push(""),
            b'}' => drop(keys.pop()),
            b'"' => {
                while let Some(&byte) = bytes.get(at).filter(|&&byte| byte != b'"') {
                    at += if byte == b'\\' { 2 } else { 1 };
                }
                at += 1;
                let Some((quoted, rest)) = json.get(start..at).zip(json.get(at..)) else {
                    break;
                };
                if let Some(key) = keys
                    .last_mut()
                    .filter(|_| rest.trim_start().starts_with(':'))
                {
                    *key = &quoted[1..quoted.len() - 1];
                } else if let Ok(text) = serde_json::from_str::<String>(quoted)
                    && let Some(new) = change(&keys, &text).filter(|new| *new != text)
                {
                    changed += &json[copied..start];
                    changed += &serde_json::Value::from(new).to_string();
                    copied = at;
                }
            }
            _ => {}
        }
    }
    changed + &json[copied..]
}
