//! Kernel names: demangling them, choosing by them, and showing them safely.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use regex::Regex;

/// Back-references let a short name expand without bound, so a longer result is given up.
const MAX_DEMANGLED_BYTES: usize = 1 << 16;
/// Template libraries nest deeper than the demangler's default allows.
const MAX_DEPTH: u32 = 256;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        (self.0.len() <= MAX_DEMANGLED_BYTES)
            .then_some(())
            .ok_or(fmt::Error)
    }
}

/// In relocatable code, a static function's name follows `__nv_static_N_`, N more bytes and a `_`.
fn without_file_prefix(name: &str) -> Option<&str> {
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_')
}

fn demangle_with(name: &str, options: DemangleOptions) -> Option<String> {
    let name = without_file_prefix(name).unwrap_or(name);
    // A C name such as `f` would otherwise be read as a type.
    let name = name.starts_with("_Z").then_some(name)?;
    let symbol =
        Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(MAX_DEPTH));
    let mut text = Bounded(String::new());
    let options = options.recursion_limit(MAX_DEPTH);
    symbol.ok()?.structured_demangle(&mut text, &options).ok()?;
    Some(text.0)
}

/// The C++ name that `name` stands for, or `name` itself.
pub fn demangle(name: &str) -> String {
    demangle_with(name, DemangleOptions::new()).unwrap_or_else(|| name.to_owned())
}

/// A name for a table: the function's own, and the first few names among its template arguments.
pub fn short(mangled: &str) -> String {
    const MOST_CHARACTERS: usize = 72;
    /// Words that the demangler adds, and that tell no two kernels apart.
    const FILLERS: [&str; 9] = [
        "anonymous",
        "namespace",
        "lambda",
        "operator",
        "const",
        "unsigned",
        "true",
        "false",
        "void",
    ];
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b[A-Za-z_]\w*(::)?").expect("it is valid"));
    let bare = DemangleOptions::new().no_params().no_return_type();
    let Some(whole) = demangle_with(mangled, bare) else {
        let (start, rest) = mangled.split_at(
            mangled
                .char_indices()
                .nth(MOST_CHARACTERS)
                .map_or(mangled.len(), |(index, _)| index),
        );
        return format!("{start}{}", if rest.is_empty() { "" } else { "..." });
    };
    let mut names: Vec<&str> = Vec::new();
    for name in NAME.find_iter(&whole).map(|found| found.as_str()) {
        if !name.ends_with("::") && !FILLERS.contains(&name) && !names.contains(&name) {
            names.push(name);
        }
    }
    let Some((own, arguments)) = names.split_first() else {
        return whole;
    };
    let mut length = own.len();
    let fits = |name: &&&str| {
        length += name.len() + 2;
        length <= MOST_CHARACTERS
    };
    match (
        Vec::from_iter(arguments.iter().take_while(fits).copied()),
        arguments.len(),
    ) {
        (_, 0) => (*own).to_owned(),
        (shown, all) if shown.len() == all => format!("{own}<{}>", shown.join(", ")),
        (shown, _) => format!("{own}<{}>", [&shown[..], &["..."]].concat().join(", ")),
    }
}

/// A whole kernel name, in which `*` stands for any text.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    regex: Regex,
}

impl Pattern {
    /// Whether it matches the mangled name, or the demangled one with or without its signature.
    pub fn matches(&self, mangled: &str) -> bool {
        let bare = DemangleOptions::new().no_params().no_return_type();
        self.regex.is_match(mangled)
            || [bare, DemangleOptions::new()]
                .into_iter()
                .filter_map(|options| demangle_with(mangled, options))
                .any(|name| self.regex.is_match(&name))
    }
}

impl FromStr for Pattern {
    type Err = regex::Error;

    fn from_str(text: &str) -> Result<Pattern, regex::Error> {
        let parts: Vec<String> = text.split('*').map(regex::escape).collect();
        Ok(Pattern {
            text: text.to_owned(),
            regex: Regex::new(&format!("^{}$", parts.join(".*")))?,
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANGLED: &str = "_ZN2nn7softmaxIfEEvPT_i";

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangle(MANGLED), "void nn::softmax<float>(float*, int)");
        assert_eq!(demangle("__nv_static_5__a_cu__Z1fi"), "f(int)");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Z"), "_Z");
    }

    #[test]
    fn a_name_that_expands_without_bound_stays_mangled() {
        let digits = ('0'..='9').chain('A'..='Z');
        let doubling: String = digits.map(|n| format!("S_IS{n}_S{n}_E")).collect();
        let name = format!("_Z1f1AIiE{doubling}");
        assert_eq!(demangle(&name), name);
        assert_eq!(demangle(&name[..19]), "f(A<int>, A<A<int>, A<int> >)");
    }

    #[test]
    fn a_pattern_matches_a_whole_name_in_any_spelling() {
        let matches = |text: &str| text.parse::<Pattern>().unwrap().matches(MANGLED);
        assert!(matches(MANGLED) && matches("nn::softmax<float>") && matches("*softmax*"));
        assert!(matches(&demangle(MANGLED)));
        assert!(!matches("softmax") && !matches("nn::soft.ax<float>"));
    }
}
