//! One warp's path through a kernel, as stretches in which the same lanes run.

use std::path::PathBuf;

use flipper_base::error::{Error, Result, nearest};
use flipper_code::listing;
use flipper_code::source::{Source, SourceLines};
use flipper_core::judge::record::Ending;
use flipper_core::plan::{Backend, Mutant, Plan, Prepared, Settings, Site};
use flipper_core::spec::Spec;
use flipper_engine::model::{Model, ending};
use flipper_model::{Meaning, Options, Schedule, Step};
use flipper_sass::{Table, Target, Word};
use serde::Serialize;

const WARP: u32 = 32;

/// Which warp to follow, and how.
pub struct TraceRequest {
    pub experiment: PathBuf,
    pub case: usize,
    /// By number or mutation; with none, the first.
    pub mutant: Option<String>,
    pub arch: Option<Target>,
    pub block: u32,
    pub warp: u32,
    pub schedule: Schedule,
    pub meaning: Option<Meaning>,
    /// The most stretches of a path.
    pub limit: usize,
    pub model_budget: u64,
}

#[derive(Serialize)]
pub struct Trace {
    #[serde(skip)]
    pub kernel: String,
    pub backend: Backend,
    pub target: String,
    pub schedule: String,
    pub meaning: Option<String>,
    pub mutation: Option<String>,
    pub sites: Vec<Site>,
    pub original: Path,
    pub mutant: Option<Path>,
}

#[derive(Serialize)]
pub struct Path {
    pub stretches: Vec<Stretch>,
    /// Whether the limit cut it short.
    pub cut: bool,
    pub end: Ending,
}

/// Successive instructions that the same lanes ran.
#[derive(Debug, Serialize)]
pub struct Stretch {
    /// In hex, lane 0 lowest.
    pub lanes: String,
    /// The offsets of its first and last instruction, and the text of the last.
    pub from: u32,
    pub to: u32,
    pub last: String,
    /// Where the last comes from.
    #[serde(skip_serializing_if = "Source::is_empty")]
    pub source: Source,
    pub instructions: usize,
    pub then: Then,
    /// Whether it ran a patched site.
    pub patched: bool,
}

/// How the lanes change at the end of a stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Then {
    /// Only some of them go on.
    Split,
    /// They go on with others.
    Rejoin,
    /// Other lanes run.
    Switch,
    End,
}

pub fn run(request: &TraceRequest) -> Result<Trace> {
    let cases = Spec::load_all(&[&request.experiment])?;
    let last = cases.len() - 1;
    let spec = cases.into_iter().nth(request.case);
    let spec = spec.ok_or_else(|| Error::usage(format!("the experiment has cases 0 to {last}")))?;
    let blocks: u128 = spec
        .kernel
        .grid
        .iter()
        .map(|&size| u128::from(size))
        .product();
    let warps = spec.kernel.block.iter().product::<u32>().div_ceil(WARP);
    if u128::from(request.block) >= blocks || request.warp >= warps {
        return Err(Error::usage(format!(
            "the launch has blocks 0 to {} and warps 0 to {}",
            blocks - 1,
            warps - 1
        )));
    }
    let settings = Settings {
        arch: request.arch,
        meaning: request.meaning,
        ..Settings::default()
    };
    let prepared = Prepared::kernels(vec![spec], &settings, None)?;
    let subject = &prepared.kernel_subjects()[0];
    let mutant = choose(&prepared.plan, request.mutant.as_deref())?;

    let memory = subject.memory()?;
    let model = Model::new(subject, request.model_budget).within(&memory);
    let follow = |sites: &[Site]| -> Result<Path> {
        let image = subject.patched(sites);
        let trace = Some((request.block, request.warp));
        let options = Options {
            schedule: request.schedule,
            budget: request.model_budget,
            trace,
            ..Options::default()
        };
        let run = model.run(&model.program(&image)?, options)?;
        let stretches = stretches(
            &run.trace,
            &subject.table,
            &image[subject.code_range.clone()],
            &subject.binary.lines,
            sites,
            request.limit,
        );
        let cut = stretches.last().is_some_and(|last| last.then != Then::End);
        Ok(Path {
            stretches,
            cut,
            end: ending(run.end),
        })
    };
    Ok(Trace {
        kernel: subject.spec.kernel.name.clone(),
        backend: Backend::Model,
        target: subject.table.target().to_string(),
        schedule: request.schedule.to_string(),
        meaning: request.meaning.map(|meaning| meaning.to_string()),
        mutation: mutant.map(|mutant| mutant.mutation.clone()),
        sites: mutant.map_or(Vec::new(), |mutant| mutant.sites.clone()),
        original: follow(&[])?,
        mutant: mutant.map(|mutant| follow(&mutant.sites)).transpose()?,
    })
}

fn choose<'a>(plan: &'a Plan, wanted: Option<&str>) -> Result<Option<&'a Mutant>> {
    let Some(wanted) = wanted else {
        return Ok(plan.applying(0).next());
    };
    let named = |mutant: &&Mutant| mutant.is_called(wanted);
    match plan
        .mutants
        .iter()
        .filter(named)
        .min_by_key(|mutant| mutant.skipped.is_some())
    {
        Some(Mutant {
            skipped: Some(why), ..
        }) => Err(Error::usage(format!(
            "`{wanted}` is skipped: {why}. Choose an --arch"
        ))),
        Some(mutant) => Ok(Some(mutant)),
        None => {
            let near = nearest(
                wanted,
                plan.mutants.iter().map(|mutant| mutant.mutation.as_str()),
            );
            let hint = near.map_or(String::new(), |near| format!("; did you mean `{near}`?"));
            Err(Error::usage(format!("there is no mutant `{wanted}`{hint}")))
        }
    }
}

/// The first `limit` stretches of a path.
fn stretches(
    steps: &[Step],
    table: &Table,
    code: &[u8],
    lines: &SourceLines,
    sites: &[Site],
    limit: usize,
) -> Vec<Stretch> {
    let groups: Vec<&[Step]> = steps
        .chunk_by(|a, b| a.lanes == b.lanes)
        .take(limit.saturating_add(1))
        .collect();
    let stretch = |(index, group): (usize, &&[Step])| {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let then = match groups.get(index + 1).map(|next| next[0].lanes) {
            None => Then::End,
            Some(next) if next & last.lanes == 0 => Then::Switch,
            Some(next) if next & !last.lanes == 0 => Then::Split,
            Some(_) => Then::Rejoin,
        };
        Stretch {
            lanes: format!("{:08x}", last.lanes),
            from: first.offset.0,
            to: last.offset.0,
            last: Word::at(code, last.offset).map_or_else(
                || "(in a linked function)".into(),
                |word| listing::text(table, word, last.offset),
            ),
            source: lines.at(last.offset),
            instructions: group.len(),
            then,
            patched: group
                .iter()
                .any(|step| sites.iter().any(|site| site.offset == step.offset.0)),
        }
    };
    groups.iter().enumerate().take(limit).map(stretch).collect()
}

/// Lines two paths up, so that stretches with the same lanes and place share a row.
pub fn side_by_side<'a>(
    left: &'a [Stretch],
    right: &'a [Stretch],
) -> Vec<[Option<&'a Stretch>; 2]> {
    let keys = |path: &'a [Stretch]| path.iter().map(Stretch::key).collect::<Vec<_>>();
    let mut rows = Vec::new();
    for change in similar::capture_diff_slices(similar::Algorithm::Myers, &keys(left), &keys(right))
    {
        let (left, right) = (&left[change.old_range()], &right[change.new_range()]);
        rows.extend((0..left.len().max(right.len())).map(|row| [left.get(row), right.get(row)]));
    }
    rows
}

impl Stretch {
    /// What two paths must share to count as the same here.
    pub fn key(&self) -> (&str, u32, u32, usize) {
        (&self.lanes, self.from, self.to, self.instructions)
    }

    /// The lanes as a picture, two to a character, lane 0 on the left.
    pub fn picture(&self) -> String {
        let lanes = u32::from_str_radix(&self.lanes, 16).unwrap_or(0);
        (0..16)
            .map(|pair| ['·', '▌', '▐', '█'][lanes as usize >> (2 * pair) & 3])
            .collect()
    }
}
