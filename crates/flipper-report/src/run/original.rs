//! What a document needs of an original, be it a kernel in one case or a whole program.

use flipper_core::judge::Results;
use flipper_core::plan::Plan;
use flipper_core::spec::SweptValues;
use flipper_core::spec::labels::{Labels, labels};
use flipper_sass::Table;
use flipper_stats::Timing;

pub struct OriginalView<'a> {
    pub name: &'a str,
    /// Its values from `[sweep]`. Empty outside a sweep.
    pub case: String,
    pub target: &'a str,
    pub has_classes: bool,
    pub void: Option<&'a str>,
    pub time: Option<f64>,
    pub margin: Option<f64>,
    pub unit: &'a str,
    pub quiet: Option<&'a Timing>,
    pub planted: Option<&'a Timing>,
}

impl<'a> OriginalView<'a> {
    pub fn all(plan: &Plan, results: &'a Results) -> Vec<OriginalView<'a>> {
        let (mut all, mut swept) = (Vec::new(), Labels::new());
        for (planned, kernel) in plan.experiments.iter().zip(&results.experiments) {
            if let Some(text) = planned.text.as_ref().filter(|_| !kernel.case.is_empty()) {
                swept = labels(text);
            }
            all.push(OriginalView {
                name: &kernel.name,
                case: case_label(&kernel.case, &swept),
                target: &kernel.target,
                has_classes: has_classes(&kernel.target),
                void: kernel.void.as_deref(),
                time: kernel.time,
                margin: kernel.margin,
                unit: kernel.unit.unwrap_or_default(),
                quiet: kernel.quiet.as_ref(),
                planted: kernel.planted.as_ref(),
            });
        }
        all.extend(results.workload.iter().map(|program| OriginalView {
            name: &program.name,
            case: String::new(),
            target: &program.target,
            has_classes: has_classes(&program.target),
            void: program.void.as_deref(),
            time: program.time,
            margin: program.margin,
            unit: &program.unit,
            quiet: program.quiet.as_ref(),
            planted: None,
        }));
        all
    }

    /// Its name, with its case if it is one of a sweep.
    pub fn title(&self) -> String {
        match self.case.is_empty() {
            true => self.name.into(),
            false => format!("{} ({})", self.name, self.case),
        }
    }

    /// What to call its sensitivity control. Among many warps, stalls can save time.
    pub fn plant_name(&self) -> &'static str {
        match self.planted.is_some_and(|timing| timing.estimate < 0.0) {
            true => "Planted stalls, which saved time",
            false => "A planted slowdown",
        }
    }
}

fn has_classes(target: &str) -> bool {
    let table = target.parse().ok().and_then(Table::for_target);
    table.is_some_and(|table| table.has_classes())
}

/// Such as `n = 4, mask = 0x0000ffff`. A value that the file wrote as a mask is shown as one.
pub fn case_label(case: &SweptValues, labels: &Labels) -> String {
    let each = case.iter().map(|(key, value)| {
        let is_mask = labels.get(key).is_some_and(|label| label.is_mask);
        match value.as_u64().filter(|_| is_mask) {
            Some(mask) => format!("{key} = {mask:#010x}"),
            None => format!("{key} = {value}"),
        }
    });
    Vec::from_iter(each).join(", ")
}
