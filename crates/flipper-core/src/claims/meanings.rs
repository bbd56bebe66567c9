//! Telling the rival meanings of a barrier's class apart, by masks and endings alone.
//!
//! Each hypothesis has one kernel in which giving a barrier a class would show. A control of the
//! same run says what that would look like, so no prediction of the model takes part.

use std::collections::BTreeMap;

use super::{MeaningFinding, MeaningSupport};
use crate::buffer::Difference;
use crate::judge::End;
use crate::judge::{MutantResult, differences};
use crate::plan::Site;
use crate::{Ground, Verdict};
use flipper_model::Hypothesis;
use flipper_sass::{Class, Hold, Offset, Opcode, Table};

use super::cases::{Cases, switches_off};

const CLASSES: [(Class, &str); 2] = [
    (Class::Reliable, "reliable"),
    (Class::Reconvergent, "reconvergent"),
];

struct Test {
    hypothesis: Hypothesis,
    claim: &'static str,
    experiment: &'static str,
    kernel: &'static str,
    /// The class that the compiler gave the barrier which is put to the test.
    compiled: Class,
    sign: Sign,
}

/// How a class with the meaning would show.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// By the masks of the control that switches this off,
    Without(Hold),
    /// or the barrier's own BSYNC.
    WithoutJoin,
    Hang,
}

const TESTS: [Test; 5] = [
    Test {
        hypothesis: Hypothesis::HoldsYielded,
        claim: "A barrier with a class does not open for lanes that have yielded",
        experiment: "class-waits",
        kernel: "yielder",
        compiled: Class::Plain,
        sign: Sign::Without(Hold::Yield),
    },
    Test {
        hypothesis: Hypothesis::HoldsSleeping,
        claim: "A barrier with a class does not open for lanes that sleep",
        experiment: "class-waits",
        kernel: "sleeper",
        compiled: Class::Plain,
        sign: Sign::Without(Hold::Sleep),
    },
    Test {
        hypothesis: Hypothesis::HoldsSyncing,
        claim: "A barrier with a class does not open while a member syncs with lanes that wait at it",
        experiment: "class-syncs",
        kernel: "crossed_sync",
        compiled: Class::Plain,
        sign: Sign::Hang,
    },
    Test {
        hypothesis: Hypothesis::FixedMembers,
        claim: "A RECONVERGENT barrier still waits for lanes that have left it",
        experiment: "class-leaving",
        kernel: "breaks",
        compiled: Class::Reliable,
        sign: Sign::Hang,
    },
    Test {
        hypothesis: Hypothesis::NoWait,
        claim: "A barrier with a class lets lanes go on without waiting",
        experiment: "class-syncs",
        kernel: "inner_sync",
        compiled: Class::Plain,
        sign: Sign::WithoutJoin,
    },
];

/// One thing that a class might mean, for a reader.
pub struct Conjecture {
    pub id: &'static str,
    pub statement: &'static str,
    /// The built-in experiment that decides it.
    pub experiment: &'static str,
}

impl MeaningFinding {
    /// Every meaning that a replication has a finding on.
    pub fn conjectures() -> impl Iterator<Item = Conjecture> {
        TESTS.iter().map(|test| Conjecture {
            id: test.hypothesis.id(),
            statement: test.claim,
            experiment: test.experiment,
        })
    }
}

/// What one change of class says of a hypothesis.
#[derive(Clone, Debug, PartialEq)]
enum Showing {
    Sign,
    /// Nothing changed, where the controls prove that the sign could have been seen.
    Absent,
    /// Why it says nothing.
    Open(String),
}

/// One test's case, as it was run.
struct TestRun<'a> {
    test: &'a Test,
    table: Table,
    mutants: Vec<&'a MutantResult>,
}

pub fn findings(cases: &Cases<'_>) -> Vec<MeaningFinding> {
    let ground = cases.results.machine().ground();
    let find = |test: &Test| match TestRun::find(test, cases) {
        Ok(run) if run.table.has_classes() => run.decide(ground),
        Ok(run) => run.rehearse(),
        Err(why) => test.untested(why),
    };
    TESTS.iter().map(find).collect()
}

pub fn untested(why: &str) -> Vec<MeaningFinding> {
    TESTS.iter().map(|test| test.untested(why.into())).collect()
}

impl Test {
    /// The classes that it is about.
    fn classes(&self) -> impl Iterator<Item = (Class, &'static str)> {
        let covers = |&(class, _): &_| {
            self.hypothesis
                .meanings()
                .any(|meaning| meaning.covers(class))
        };
        CLASSES.into_iter().filter(covers)
    }

    fn untested(&self, note: String) -> MeaningFinding {
        let classes = self.classes();
        MeaningFinding {
            id: self.hypothesis.id().into(),
            hypothesis: self.claim.into(),
            status: MeaningSupport::Untested,
            by: Vec::new(),
            controls: Vec::new(),
            classes: BTreeMap::from_iter(
                classes.map(|(_, name)| (name.into(), MeaningSupport::Untested)),
            ),
            note,
        }
    }
}

impl<'a> TestRun<'a> {
    fn find(test: &'a Test, cases: &'a Cases<'a>) -> Result<TestRun<'a>, String> {
        let Test {
            experiment, kernel, ..
        } = test;
        let case = cases.find(experiment, kernel, &[]);
        let (case, table) = (case.zip(cases.table()))
            .ok_or_else(|| format!("Its experiment, `{experiment}`, was not run."))?;
        if case.is_void() {
            return Err(format!("The run of `{kernel}` in `{experiment}` is void."));
        }
        Ok(TestRun {
            test,
            table,
            mutants: case.mutants().collect(),
        })
    }

    /// With no classes, all that can be shown is that the sign would be seen.
    fn rehearse(&self) -> MeaningFinding {
        let look_alike = self.look_alike().and_then(|look_alike| {
            let masks = self.changed_masks(look_alike).into_iter().next()?;
            Some((look_alike.id, differences(masks)))
        });
        let mut note = format!("{} has no classes.", self.table.target());
        if let Some((id, masks)) = &look_alike {
            note += &format!(" Its look-alike, mutant {id}, shows as it would: {masks}.");
        }
        MeaningFinding {
            controls: Vec::from_iter(look_alike.map(|(id, _)| id)),
            ..self.test.untested(note)
        }
    }

    fn decide(&self, ground: Ground) -> MeaningFinding {
        let mut finding = self.test.untested(String::new());
        let mut notes = Vec::new();
        for (class, name) in self.test.classes() {
            let Some((mutant, join)) = self.change_to(class) else {
                notes.push(format!("No mutant makes the barrier {name}."));
                continue;
            };
            let control = self.switching_off(|site| site.offset == join.offset);
            let showing = self.showing(mutant, control);
            finding.classes.insert(name.into(), showing.support(ground));
            finding.by.push(mutant.id);
            let controls = control.into_iter().chain(self.look_alike());
            finding.controls.extend(controls.map(|control| control.id));
            let words = showing.words(self.test.sign, ground);
            notes.push(format!("To {name}, mutant {}: {words}.", mutant.id));
        }
        finding.controls.sort_unstable();
        finding.controls.dedup();
        finding.status = overall(&Vec::from_iter(finding.classes.values().copied()));
        finding.note = notes.join(" ");
        finding
    }

    fn showing(&self, mutant: &MutantResult, join: Option<&MutantResult>) -> Showing {
        let open = |why: &str| Showing::Open(why.into());
        let (masks, look_alike) = (self.changed_masks(mutant), self.look_alike());
        let like_look_alike = |look_alike| {
            self.changed_masks(look_alike)
                .iter()
                .any(|way| masks.contains(way))
        };
        let shows = |control: Option<_>| {
            control.is_some_and(|control| !self.changed_masks(control).is_empty())
        };
        let is_delivered = mutant
            .evidence
            .as_ref()
            .is_none_or(|evidence| evidence.delivered.holds());
        match mutant.outcome.end().ok() {
            _ if mutant.verdict == Verdict::Unmodelled => open("it needs a Blackwell GPU"),
            None if mutant.verdict == Verdict::Withheld && self.test.sign == Sign::Hang => {
                open("it would hang under this meaning, so only --allow-unsafe launches it")
            }
            None => open(&mutant.reason),
            Some(End::Hangs) if self.test.sign == Sign::Hang => Showing::Sign,
            Some(End::Finishes) if !is_delivered => open("it was not shown to be delivered"),
            Some(End::Finishes) if look_alike.is_some_and(like_look_alike) => Showing::Sign,
            Some(End::Finishes) if !mutant.outcome.ever_differed() => {
                match shows(join) && (self.test.sign == Sign::Hang || shows(look_alike)) {
                    true => Showing::Absent,
                    false => open("nothing changed, but a control did not change the masks either"),
                }
            }
            Some(_) => Showing::Open(format!(
                "it had an effect that this meaning does not explain ({})",
                mutant.reason
            )),
        }
    }

    /// The mutant that gives the barrier under test this class, and its BSYNC.
    fn change_to(&self, class: Class) -> Option<(&'a MutantResult, &'a Site)> {
        let is_wanted = |site: &&Site| {
            let class_of = |word| self.table.decode(word, Offset(site.offset))?.class();
            site.opcode(&self.table) == Some(Opcode::Bsync)
                && [site.before, site.after].map(class_of) == [self.test.compiled, class].map(Some)
        };
        self.mutants.iter().find_map(|&mutant| {
            Some((
                mutant,
                mutant.sites.iter().map(|site| &site.site).find(is_wanted)?,
            ))
        })
    }

    /// The control that acts on any GPU as a class with this meaning would.
    fn look_alike(&self) -> Option<&'a MutantResult> {
        self.switching_off(|site| match self.test.sign {
            Sign::Without(hold) => Hold::of(site.before) == Some(hold),
            Sign::WithoutJoin => site.opcode(&self.table) == Some(Opcode::Bsync),
            Sign::Hang => false,
        })
    }

    fn switching_off(&self, is_wanted: impl Fn(&Site) -> bool) -> Option<&'a MutantResult> {
        self.mutants.iter().copied().find(|mutant| {
            let mut sites = mutant.sites.iter();
            sites.len() > 0 && sites.all(|site| switches_off(&site.site) && is_wanted(&site.site))
        })
    }

    /// Each way in which a mutant's masks differed from the original's.
    fn changed_masks(&self, mutant: &'a MutantResult) -> Vec<Vec<&'a Difference>> {
        let ways = mutant.outcome.masks.iter().flat_map(|masks| &masks.ways);
        ways.map(Vec::from_iter).collect()
    }
}

impl Showing {
    /// Only hardware rules a meaning out, and the model shows only what it was told.
    fn support(&self, ground: Ground) -> MeaningSupport {
        match (self, ground) {
            (Showing::Sign, Ground::Hardware | Ground::StandIn) => MeaningSupport::Supported,
            (Showing::Absent, Ground::Hardware) => MeaningSupport::RuledOut,
            _ => MeaningSupport::Untested,
        }
    }

    fn words(&self, sign: Sign, ground: Ground) -> String {
        let seen = match (self, sign) {
            (Showing::Open(why), _) => return why.clone(),
            (Showing::Sign, Sign::Hang) => "it hangs",
            (Showing::Sign, _) => "its masks are its look-alike's",
            (Showing::Absent, _) => {
                "it ends with the same outputs and masks, and the controls show"
            }
        };
        match (self, ground) {
            (_, Ground::Model) => format!("in the model {seen}"),
            (Showing::Absent, Ground::StandIn) => {
                format!("{seen}, but a stand-in is not hardware")
            }
            _ => seen.into(),
        }
    }
}

/// One class is enough to support a hypothesis. It takes all to rule it out.
fn overall(classes: &[MeaningSupport]) -> MeaningSupport {
    match () {
        () if classes.contains(&MeaningSupport::Supported) => MeaningSupport::Supported,
        () if classes.contains(&MeaningSupport::Untested) => MeaningSupport::Untested,
        () => MeaningSupport::RuledOut,
    }
}

#[cfg(test)]
mod tests {
    use super::MeaningSupport::{RuledOut, Supported, Untested};
    use super::*;

    #[test]
    fn every_hypothesis_has_a_test() {
        assert_eq!(TESTS.map(|test| test.hypothesis), Hypothesis::ALL);
    }

    #[test]
    fn only_hardware_rules_a_meaning_out_and_only_for_every_class() {
        let grounds = [Ground::Model, Ground::StandIn, Ground::Hardware];
        let on_each = |showing: Showing| grounds.map(|ground| showing.support(ground));
        assert_eq!(on_each(Showing::Absent), [Untested, Untested, RuledOut]);
        assert_eq!(on_each(Showing::Sign), [Untested, Supported, Supported]);
        assert_eq!(on_each(Showing::Open(String::new())), [Untested; 3]);
        assert_eq!(overall(&[RuledOut, RuledOut]), RuledOut);
        assert_eq!(overall(&[RuledOut, Untested]), Untested);
        assert_eq!(overall(&[RuledOut, Supported]), Supported);
    }
}
