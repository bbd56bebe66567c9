//! `flipper probe`: what each bit of an encoding means to the installed nvdisasm.

use std::path::PathBuf;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::parallel;
use flipper_code::encoding::check::{Checked, check};
use flipper_code::encoding::map::{Map, map};
use flipper_code::encoding::nvdisasm::Nvdisasm;
use flipper_code::encoding::{named_words, page};
use flipper_sass::{Form, Table, Target, Word};
use serde_json::json;

use crate::cli::output;

const DEFAULT_TARGET: Target = Target::new(120);
/// How many of a target's differences are shown without `--json`.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// An instruction such as BSYNC.RELIABLE, or any word as 32 hex digits [default: every control
    /// instruction]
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
    /// The nvdisasm to ask
    #[arg(long, value_name = "PATH", default_value = "nvdisasm")]
    nvdisasm: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let tool = Nvdisasm::new(args.nvdisasm)?;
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
    let target = args.arch.unwrap_or(DEFAULT_TARGET);
    let maps = map(&tool, target, &words(target, args.encoding.as_deref())?)?;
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
    output::line("Ranges are half-open. Unchanged text does not show that a GPU ignores the bit.")?;
    Ok(Exit::Done)
}

fn words(target: Target, encoding: Option<&str>) -> Result<Vec<Word>> {
    let digits = encoding.map(|text| text.trim_start_matches("0x"));
    if let Some(Ok(word)) = digits
        .filter(|d| d.len() == 32)
        .map(|d| u128::from_str_radix(d, 16))
    {
        return Ok(vec![Word(word)]);
    }
    let table = Table::for_target(target).ok_or_else(|| {
        Error::usage(format!(
            "flipper has no table for {target}; give a word as 32 hex digits"
        ))
    })?;
    let Some(wanted) = encoding else {
        return Ok(table.forms().iter().map(Form::example).collect());
    };
    let (names, words): (Vec<String>, Vec<Word>) = named_words(&table).into_iter().unzip();
    match names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(wanted))
    {
        Some(index) => Ok(vec![words[index]]),
        None => Err(Error::usage(format!(
            "`{wanted}` is neither 32 hex digits nor one of {target}'s {}",
            names.join(", ")
        ))),
    }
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
    Ok(if failed == 0 {
        Exit::Done
    } else {
        Exit::Contradicted
    })
}

fn describe(checked: &Checked) -> String {
    let (differing, words) = (checked.differences.len(), checked.words);
    let mut text = format!("{:8} {differing} of {words} words differ", checked.target);
    text.extend(checked.problem.map(|problem| format!("; {problem}")));
    text.extend(checked.differences.iter().take(SHOWN).map(|it| {
        format!(
            "\n  {}  flipper: {}  nvdisasm: {}",
            it.word, it.flipper, it.nvdisasm
        )
    }));
    text
}
