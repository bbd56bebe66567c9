//! One pass over the observations, which writes `samples.csv` and keeps the times that are drawn.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::File;

use flipper_base::error::{Error, Result};
use flipper_base::text::as_text;
use flipper_core::judge::record::{Record, Trial};
use flipper_core::plan::Plan;
use flipper_core::spec::case_label;
use flipper_stats::{Arm, LAUNCHES, median};
use flipper_store::bundle;

use super::RunReport;
use crate::files;

pub const FILE: &str = "samples.csv";
const COLUMNS: [&str; 12] = [
    "experiment",
    "name",
    "case",
    "trial",
    "mutant",
    "mutation",
    "stalls",
    "unit",
    "stint",
    "load",
    "arm",
    "median",
];

/// A trial of an experiment, by its index, or of a mutant, by its id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Of {
    Baseline(usize),
    Quiet(usize),
    Planted(usize),
    Delayed(usize),
    Recheck(usize),
    Mutant(usize),
}

#[derive(Default)]
pub struct Samples {
    /// Every launch's time: the original's, then the mutant's.
    pub times: HashMap<Of, [Vec<f64>; 2]>,
}

pub fn export(run: &RunReport<'_>) -> Result<Samples> {
    let (folder, plan) = (run.folder, run.plan);
    let mut drawn = Vec::new();
    for group in &run.groups {
        drawn.extend([Of::Baseline, Of::Quiet, Of::Planted].map(|of| of(group.cases.start)));
        drawn.extend(group.detailed.iter().map(|mutant| Of::Mutant(mutant.id)));
    }
    // Every stint repeats the controls. Those of the first are drawn.
    let mut drawn: HashMap<Of, Option<usize>> = drawn.into_iter().map(|of| (of, None)).collect();
    files::write_with(folder, FILE, |file| {
        let mut csv = csv::WriterBuilder::new().flexible(true).from_writer(file);
        let launches = (1..=LAUNCHES).map(|number| format!("time_{number}"));
        csv.write_record(COLUMNS.map(String::from).into_iter().chain(launches))
            .map_err(Error::failed)?;
        let (mut samples, mut stint) = (Samples::default(), 0);
        bundle::replay(folder, |record| {
            let (of, stalls, trial) = match record {
                Record::Stint { number } => {
                    stint = number;
                    return Ok(());
                }
                // Its one launch is no timing.
                Record::Mutant(observed) if observed.screened => return Ok(()),
                Record::Environment(_)
                | Record::Fresh { .. }
                | Record::Plant(_)
                | Record::Run(_)
                | Record::OutOfTime => {
                    return Ok(());
                }
                Record::Baseline(baseline) => {
                    (Of::Baseline(baseline.experiment), None, baseline.trial)
                }
                Record::Quiet { experiment, trial } => (Of::Quiet(experiment), None, Some(trial)),
                Record::Planted {
                    experiment,
                    stalls,
                    trial,
                    ..
                } => (Of::Planted(experiment), Some(stalls), Some(trial)),
                Record::Delayed(delay) => (
                    Of::Delayed(delay.experiment),
                    Some(delay.cycles),
                    Some(delay.trial),
                ),
                Record::Recheck { experiment, trial } => {
                    (Of::Recheck(experiment), None, Some(trial))
                }
                Record::Mutant(observed) => (Of::Mutant(observed.id), None, observed.trial),
            };
            let (Some(trial), Some(labels)) = (trial, labels(plan, of, stalls, stint)) else {
                return Ok(());
            };
            if drawn
                .get_mut(&of)
                .is_some_and(|first| *first.get_or_insert(stint) == stint)
            {
                let times = [Arm::Original, Arm::Mutant].map(|arm| {
                    let own = trial.loads.iter().filter(|load| load.arm == arm);
                    own.flat_map(|load| &load.times).copied().collect()
                });
                samples.times.insert(of, times);
            }
            rows(&mut csv, &labels, &trial).map_err(Error::failed)
        })?;
        csv.flush().map_err(Error::failed)?;
        Ok(samples)
    })
}

/// The cells that a trial's rows share.
fn labels(plan: &Plan, of: Of, stalls: Option<u64>, stint: usize) -> Option<[String; 9]> {
    let (trial, index, mutant) = match of {
        Of::Baseline(index) => ("baseline", index, None),
        Of::Quiet(index) => ("quiet", index, None),
        Of::Planted(index) => ("planted", index, None),
        Of::Delayed(index) => ("delayed", index, None),
        Of::Recheck(index) => ("recheck", index, None),
        Of::Mutant(id) => {
            let mutant = plan.mutants.get(id)?;
            ("mutant", mutant.experiment, Some(mutant))
        }
    };
    let experiment = plan.experiments.get(index)?;
    let cells = [
        index.to_string(),
        experiment.name.clone(),
        case_label(&experiment.case),
        trial.into(),
        mutant
            .map(|mutant| mutant.id.to_string())
            .unwrap_or_default(),
        mutant
            .map(|mutant| mutant.mutation.clone())
            .unwrap_or_default(),
        stalls.map(|cycles| cycles.to_string()).unwrap_or_default(),
        experiment.unit().into(),
        stint.to_string(),
    ];
    Some(cells.map(as_text))
}

fn rows(csv: &mut csv::Writer<&mut File>, labels: &[String], trial: &Trial) -> csv::Result<()> {
    let mut cell = String::new();
    for (number, load) in trial.loads.iter().enumerate() {
        labels.iter().try_for_each(|label| csv.write_field(label))?;
        csv.write_field(number.to_string())?;
        csv.write_field(match load.arm {
            Arm::Original => "original",
            Arm::Mutant => "mutant",
        })?;
        let middle = (!load.times.is_empty()).then(|| median(&load.times));
        let times = (0..LAUNCHES.max(load.times.len())).map(|at| load.times.get(at).copied());
        for time in [middle].into_iter().chain(times) {
            cell.clear();
            if let Some(time) = time {
                // Writing to a string cannot fail.
                let _ = write!(cell, "{time}");
            }
            csv.write_field(&cell)?;
        }
        csv.write_record(None::<&str>)?;
    }
    Ok(())
}
