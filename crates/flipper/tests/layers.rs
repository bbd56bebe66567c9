//! The crate's modules import in one direction, and only `cli` writes to the terminal.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// A module imports only from those after it, so no import goes round in a circle.
const ORDER: [&str; 12] = [
    "cli",
    "api",
    "study",
    "report",
    "engine",
    "bundle",
    "judge",
    "plan",
    "spec",
    "recording",
    "code",
    "types",
];

struct Source {
    /// Within `src`.
    path: PathBuf,
    /// The path of its module, from the crate's root.
    modules: Vec<String>,
    /// Without comment lines.
    code: String,
}

impl Source {
    fn new(path: &Path, text: &str) -> Source {
        let bare = path.with_extension("");
        let parts = bare.iter().map(|part| part.to_str().unwrap().to_owned());
        let lines = text.lines().filter(|it| !it.trim_start().starts_with("//"));
        Source {
            path: path.to_owned(),
            modules: parts.filter(|part| part != "mod").collect(),
            code: Vec::from_iter(lines).join("\n"),
        }
    }

    /// The paths that lead upwards, or that hide where they lead: the root's own exports, a group
    /// or a glob at the root, and `super` as far as the root.
    fn upward_paths(&self) -> Vec<&str> {
        let place = ORDER.iter().position(|it| *it == self.modules[0]);
        let allowed = &ORDER[place.expect("every module has its place in the order")..];
        let paths = Regex::new(r"\bcrate::(\w*)|\b((?:super::)+)").unwrap();
        // A file's unit tests come last, in a module one deeper.
        let tests = self.code.find("mod tests {").unwrap_or(usize::MAX);
        let leads_up = |found: &regex::Captures<'_>| match (found.get(1), found.get(2)) {
            (Some(module), _) => !allowed.contains(&module.as_str()),
            (_, steps) => steps.is_some_and(|steps| {
                let depth = self.modules.len() + usize::from(steps.start() > tests);
                steps.as_str().matches("super").count() >= depth
            }),
        };
        let found = paths.captures_iter(&self.code).filter(leads_up);
        found.map(|it| it.get(0).unwrap().as_str()).collect()
    }

    fn printing(&self) -> Vec<&str> {
        let words = r"\b(e?print(ln)?|dbg)!|\bio::std(out|err)\b|[^.\w]std(out|err)\(\)|\b(indicatif|clap)::";
        let words = Regex::new(words).unwrap();
        let code = self.code.split("mod tests {").next().unwrap();
        words.find_iter(code).map(|it| it.as_str()).collect()
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
            let name = path.strip_prefix(&root).unwrap();
            match name.to_str().unwrap() {
                _ if path.is_dir() => folders.push(path.clone()),
                "lib.rs" | "main.rs" => {}
                file if file.ends_with(".rs") => {
                    sources.push(Source::new(name, &fs::read_to_string(&path).unwrap()))
                }
                _ => {}
            }
        }
    }
    for module in ORDER {
        assert!(sources.iter().any(|it| it.modules[0] == module), "{module}");
    }
    sources
}

#[track_caller]
fn finds_nothing(search: impl Fn(&Source) -> Vec<&str>) {
    let mut faults = Vec::new();
    for source in sources() {
        let path = source.path.display();
        faults.extend(search(&source).iter().map(|it| format!("{path}: {it}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_module_imports_only_from_those_below_it() {
    finds_nothing(Source::upward_paths);
}

#[test]
fn only_cli_knows_of_the_terminal() {
    finds_nothing(|source| match source.modules[0] == "cli" {
        true => Vec::new(),
        false => source.printing(),
    });
}

#[test]
fn the_searches_find_what_they_are_for() {
    let text = "use crate::plan::Plan; use crate::engine::Event; use crate::{Run, cli};
        use super::record; use super::super::report; fn f() { eprintln!(); child.stdout(pipe) }";
    let source = Source::new(Path::new("judge/notes.rs"), text);
    assert_eq!(
        source.upward_paths(),
        ["crate::engine", "crate::", "super::super::"]
    );
    assert_eq!(source.printing(), ["eprintln!"]);
}
