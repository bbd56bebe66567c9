//! What the original and the controls have shown, on which the mutants' verdicts rest.

use flipper_stats::Conclusion;

use super::times::Times;
use super::wording;

#[derive(Default)]
pub struct Controls {
    pub unit: String,
    /// Why nothing measured can be relied on.
    pub void: Option<String>,
    /// The original's typical time.
    pub time: Option<f64>,
    pub margin: f64,
    /// The original against itself.
    pub quiet: Option<Times>,
}

impl Controls {
    pub fn new(unit: &str) -> Controls {
        Controls {
            unit: unit.to_owned(),
            ..Controls::default()
        }
    }

    pub fn original_failed(&mut self, cause: &str) {
        self.fail(format!("the original failed: {cause}"));
    }

    /// `each` is what was repeated, a launch or a run. `remedy` is a further one, after a comma.
    pub fn original_varied(&mut self, each: &str, how: &str, remedy: &str) {
        self.fail(format!(
            "the original's results vary from {each} to {each}: {how}. Give an output a \
             `tolerance`{remedy}, or stop comparing it"
        ));
    }

    pub fn take_quiet(&mut self, times: Option<Times>) {
        if let Some(times) = times
            .as_ref()
            .filter(|times| times.conclusion() == Conclusion::Effect)
        {
            let shift = wording::deciding_shift(times, &self.unit);
            self.fail(format!(
                "the original against itself showed an effect: {shift}"
            ));
        }
        self.quiet = times;
    }

    /// Voids the run. The first reason stands.
    pub fn fail(&mut self, reason: String) {
        self.void.get_or_insert(reason);
    }
}
