//! `flipper probe`: what each bit of an encoding means to the installed nvdisasm.

use std::path::PathBuf;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::parallel;
use flipper_code::encoding::check::{CheckedTarget, check};
use flipper_code::encoding::example::example;
use flipper_code::encoding::map::{Map, map};
use flipper_code::encoding::nvdisasm::Nvdisasm;
use flipper_code::encoding::page;
use flipper_sass::{Form, Table, Target, Word};
use serde_json::json;

use crate::cli::output;

/// How many of a target's differences are shown without `--json`.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A mnemonic such as FADD or BSYNC.RELIABLE, or any word as 32 hex digits [default: every
    /// control instruction]
    #[arg(conflicts_with_all = ["check", "markdown"])]
    encoding: Option<String>,
    /// The target [default: sm_120; with --check, all that nvdisasm knows]
    #[arg(long, value_name = "SM")]
    arch: Option<Target>,
    /// Hold flipper's tables against nvdisasm, and exit 3 on any difference
    #[arg(long)]
    check: bool,
    /// Print the encodings page of the documentation
    #[arg(long, conflicts_with_all = ["check", "arch"])]
    markdown: bool,
    /// The nvdisasm to ask [default: the one on the PATH, in a CUDA toolkit or in a Python package]
    #[arg(long, value_name = "PATH")]
    nvdisasm: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let program = args.nvdisasm.or_else(Nvdisasm::find);
    let tool = Nvdisasm::new(program.unwrap_or("nvdisasm".into()))?;
    if let Some(target) = args.arch.filter(|target| !tool.targets.contains(target)) {
        let known: Vec<String> = tool.targets.iter().map(Target::to_string).collect();
        return Err(Error::usage(format!(
            "{target} cannot be probed with nvdisasm {}; choose from {}",
            tool.version,
            known.join(", ")
        )));
    }
    if args.check {
        let targets = args
            .arch
            .map_or(tool.targets.clone(), |target| vec![target]);
        return check_all(&tool, &targets, json);
    }
    if args.markdown {
        output::document(json, "markdown", &page::page(&tool)?)?;
        return Ok(Exit::Done);
    }
    let target = args.arch.unwrap_or(Target::DEFAULT);
    let words = match &args.encoding {
        Some(encoding) => vec![word(&tool, target, encoding)?],
        None => control_words(target)?,
    };
    let maps = map(&tool, target, &words)?;
    if json {
        let target = target.to_string();
        output::json(&json!({ "nvdisasm": tool.version, "target": target, "encodings": maps }))?;
        return Ok(Exit::Done);
    }
    for map in maps {
        let mut table = output::table(&Map::HEADER);
        table.add_rows(map.rows());
        output::line(format!(
            "{}  ({target}, {})\n{}\n",
            map.text,
            map.word,
            table.trim_fmt()
        ))?;
    }
    output::line("Unchanged text does not show that a GPU ignores the bit.")?;
    Ok(Exit::Done)
}

/// The word that 32 hex digits spell, or one that has this mnemonic.
fn word(tool: &Nvdisasm, target: Target, encoding: &str) -> Result<Word> {
    let digits = encoding.trim().trim_start_matches("0x");
    match u128::from_str_radix(digits, 16) {
        Ok(word) if digits.len() == 32 => Ok(Word(word)),
        _ => example(tool, target, encoding),
    }
}

fn control_words(target: Target) -> Result<Vec<Word>> {
    let table = Table::for_target(target).ok_or_else(|| {
        Error::usage(format!(
            "flipper has no table for {target}; give a word as 32 hex digits"
        ))
    })?;
    Ok(table.forms().iter().map(Form::example).collect())
}

fn check_all(tool: &Nvdisasm, targets: &[Target], json: bool) -> Result<Exit> {
    let mut all = Vec::new();
    let work = |(): &mut (), &target: &Target| check(tool, target);
    parallel::in_order(targets, work, |checked| {
        if !json {
            output::line(describe(&checked))?;
        }
        all.push(checked);
        Ok(())
    })?;
    let failed = all.iter().filter(|checked| !checked.passed()).count();
    if json {
        output::json(&json!({ "nvdisasm": tool.version, "passed": failed == 0, "targets": all }))?;
    } else {
        let (count, version) = (all.len(), &tool.version);
        output::line(format!(
            "{} of {count} targets agree with nvdisasm {version}",
            count - failed
        ))?;
    }
    Ok(flipper_core::exit::of_encodings(failed))
}

fn describe(checked: &CheckedTarget) -> String {
    let (differing, words) = (checked.differences.len(), checked.words);
    let mut text = format!("{:8} {differing} of {words} words differ", checked.target);
    text.extend(checked.problem.map(|problem| format!("; {problem}")));
    text.extend(checked.differences.iter().take(SHOWN).map(|difference| {
        format!(
            "\n  {}  flipper: {}  nvdisasm: {}",
            difference.word, difference.flipper, difference.nvdisasm
        )
    }));
    text
}
