//! Whether a driver's compiler gives each barrier the class that its region predicts.

use flipper_base::text::count;
use flipper_code::explain;
use flipper_cubin::Cubin;
use flipper_sass::{Class, Table};

use super::Status::{Drift, Same};
use super::{CompiledModule, Finding};

/// How the regions of one compiled module stand to the rule.
pub struct Conformance {
    regions: usize,
    /// Each region that does not follow it: its function, and the whole matter in words.
    exceptions: Vec<(String, String)>,
}

impl Conformance {
    /// `None` if the module has no code with barrier classes. Why is for the other checks to say.
    pub fn of(module: &CompiledModule<'_>) -> Option<Conformance> {
        let cubin = Cubin::parse(module.cubin.as_ref().ok()?).ok()?;
        let table = Table::for_target(cubin.target()).filter(Table::has_classes)?;
        let (mut regions, mut exceptions) = (0, Vec::new());
        for code in cubin.code().ok()? {
            let explained = explain::regions(&table, &code, |_| true);
            regions += explained.len();
            for region in explained.iter().filter(|region| !region.agrees()) {
                let words = format!(
                    "the barrier at {} of {} holds {} and is {}, not {}",
                    region.bssy,
                    code.name,
                    region.holds,
                    region.class.map_or("illegal", Class::name),
                    region.predicted.name()
                );
                exceptions.push((code.name.to_owned(), words));
            }
        }
        Some(Conformance {
            regions,
            exceptions,
        })
    }

    fn exceptions_in(&self, function: &str) -> usize {
        self.exceptions
            .iter()
            .filter(|(name, _)| name == function)
            .count()
    }

    fn score(&self) -> String {
        let following = self.regions - self.exceptions.len();
        format!("{following} of {}", count(self.regions, "region"))
    }
}

/// The rule has exceptions, so it is drift only if some function has more of them than it had.
pub fn finding([before, after]: [&Conformance; 2]) -> Finding {
    let is_new = |name: &str| after.exceptions_in(name) > before.exceptions_in(name);
    match after.exceptions.iter().find(|(name, _)| is_new(name)) {
        Some((_, example)) => Drift.because(format!(
            "the compiler has stopped following the class rule, which fits {} and fitted {}: {example}",
            after.score(),
            before.score()
        )),
        None => Same.because(format!("the class rule fits {}", after.score())),
    }
}

/// A sentence for an audit whose compiler breaks the rule, which takes no baseline to see.
pub fn class_warning(modules: &[CompiledModule<'_>]) -> Option<String> {
    modules.iter().find_map(|module| {
        let conformance = Conformance::of(module)?;
        let (_, example) = conformance.exceptions.first()?;
        Some(format!(
            "The class rule fits only {} that this driver compiled from {}.ptx: {example}.",
            conformance.score(),
            module.name
        ))
    })
}
