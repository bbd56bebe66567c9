//! Trying a compiler on one program, and shrinking the program if the code is wrong.

use flipper_base::error::Result;
use flipper_core::miscompile::{Cause, Obstacle, Witness};
use flipper_gpu::NoCode;
use flipper_programs::expressions::{Avoided, Case, Expressions, Pattern, Symptom};
use flipper_sass::Target;

use super::compiler::{Optimisation, Session};
use super::files::{self, File};
use super::launch::{Ran, in_model};
use crate::Monitor;

/// The most that one program gives.
const MOST_FINDINGS: usize = 3;

/// Launches code on the GPU.
pub type GpuLauncher<'a> = &'a dyn Fn(&Case, &[u8]) -> Result<Ran>;

pub struct ProgramTester<'a> {
    pub session: Session,
    pub target: Target,
    /// If the target is a GPU's.
    pub gpu: Option<GpuLauncher<'a>>,
    pub monitor: &'a Monitor,
}

pub enum ProgramVerdict {
    Right,
    Wrong(Box<WrongValue>),
    Unchecked(Obstacle),
}

pub struct WrongValue {
    pub symptom: Symptom,
    /// The right value, and the found one or how the code ended.
    pub expected: String,
    pub found: String,
    pub shown_by: Witness,
    pub cubin: Vec<u8>,
    /// The unoptimised code, if that is right.
    pub unoptimised: Option<Vec<u8>>,
}

pub struct Tried {
    pub verdict: ProgramVerdict,
    /// In how many outputs the GPU differed from the model, if both ran the code.
    pub differences: Option<usize>,
    /// If there are any: the program with those values, and its code.
    pub disagreement: Vec<File>,
}

/// A shrunk program that a compiler gets wrong.
pub struct ShrunkMiscompile {
    pub kind: String,
    pub pattern: Option<Pattern>,
    pub case: Case,
    pub wrong: WrongValue,
}

fn obstacle(no_code: NoCode) -> Obstacle {
    match &no_code {
        // Its place is left out, so that programs with one obstacle are counted together.
        NoCode::Refused(said) => {
            let first = said.lines().next().unwrap_or_default();
            Obstacle::new(
                Cause::Refused,
                first.split_once("; ").map_or(first, |(_, rest)| rest),
            )
        }
        NoCode::Crashed(_) => Obstacle::new(Cause::Crashed, no_code),
        NoCode::Hung(_) => Obstacle::new(Cause::Hung, no_code),
    }
}

/// Every way in which a launch went wrong.
fn symptoms(case: &Case, ran: &Ran) -> Vec<Symptom> {
    match ran {
        Ran::Finished(buffer) => case.mismatches(buffer).map(Symptom::Value).collect(),
        Ran::Failed(_) | Ran::Unchecked(_) => vec![Symptom::Ending],
    }
}

/// Whether a launch of other code for the same program is right where the symptom is.
fn is_free_of(symptom: Symptom, case: &Case, ran: &Ran) -> bool {
    symptoms(case, ran)
        .into_iter()
        .all(|other| match (symptom, other) {
            (Symptom::Value(own), Symptom::Value(other)) => own.output != other.output,
            _ => false,
        })
}

impl ProgramTester<'_> {
    /// Compiles a program and runs it in the model. What ends there is launched on the GPU too.
    pub fn check(&mut self, case: &Case) -> Result<Tried> {
        self.check_on(case, self.gpu.is_some())
    }

    fn build(&mut self, case: &Case, level: Optimisation) -> Result<Result<Vec<u8>, Obstacle>> {
        let built = self.session.compile(&case.ptx, self.target, level)?;
        // An interrupt kills the compiler too, which is no crash.
        self.monitor.check()?;
        Ok(built.map_err(obstacle))
    }

    fn check_on(&mut self, case: &Case, uses_gpu: bool) -> Result<Tried> {
        let (mut differences, mut disagreement) = (None, Vec::new());
        let verdict = match self.build(case, Optimisation::Optimised)? {
            Err(obstacle) => ProgramVerdict::Unchecked(obstacle),
            Ok(cubin) => match (in_model(case, &cubin), self.gpu.filter(|_| uses_gpu)) {
                (Ran::Finished(modelled), Some(launch)) => {
                    let ran = launch(case, &cubin)?;
                    differences = match &ran {
                        Ran::Finished(buffer) => {
                            let differing = case.differences(&modelled, buffer);
                            disagreement = files::of_disagreement(case, &cubin, &differing);
                            Some(differing.len())
                        }
                        Ran::Failed(_) => Some(case.expressions()),
                        Ran::Unchecked(_) => None,
                    };
                    self.judge(case, cubin, ran, Witness::Gpu)?
                }
                (ran, _) => self.judge(case, cubin, ran, Witness::Model)?,
            },
        };
        Ok(Tried {
            verdict,
            differences,
            disagreement,
        })
    }

    /// The model blames the compiler only for what the unoptimised code gets right in the model.
    /// A GPU needs no such witness.
    fn judge(
        &mut self,
        case: &Case,
        cubin: Vec<u8>,
        ran: Ran,
        shown_by: Witness,
    ) -> Result<ProgramVerdict> {
        let all = match ran {
            Ran::Unchecked(obstacle) => return Ok(ProgramVerdict::Unchecked(obstacle)),
            _ => symptoms(case, &ran),
        };
        let Some(&first) = all.first() else {
            return Ok(ProgramVerdict::Right);
        };
        let unoptimised = self.build(case, Optimisation::Unoptimised)?;
        let plain = (unoptimised.as_ref()).map_or_else(
            |why| Ran::Unchecked(why.clone()),
            |code| in_model(case, code),
        );
        let confirmed = all
            .into_iter()
            .find(|&symptom| is_free_of(symptom, case, &plain));
        let symptom = match (confirmed, shown_by, plain) {
            (Some(symptom), ..) => symptom,
            (None, Witness::Gpu, _) => first,
            (None, Witness::Model, Ran::Unchecked(obstacle)) => {
                return Ok(ProgramVerdict::Unchecked(obstacle));
            }
            (None, Witness::Model, _) => {
                let why = "the unoptimised code is wrong in the model too";
                return Ok(ProgramVerdict::Unchecked(Obstacle::new(
                    Cause::Unconfirmed,
                    why,
                )));
            }
        };
        let [expected, found] = match (symptom, ran) {
            (Symptom::Value(wrong), _) => {
                let digits = 2 * case.outputs[wrong.output].bytes;
                [wrong.right, wrong.found].map(|value| format!("0x{value:0digits$x}"))
            }
            (_, Ran::Failed(how)) => ["it ends".into(), how],
            _ => Default::default(),
        };
        Ok(ProgramVerdict::Wrong(Box::new(WrongValue {
            symptom,
            expected,
            found,
            shown_by,
            cubin,
            unoptimised: unoptimised.ok().filter(|_| confirmed.is_some()),
        })))
    }

    /// Shrinks a wrong program. Its bug is then taken out and it is tried again, so that one bug
    /// hides no other.
    pub fn pursue(
        &mut self,
        mut program: Expressions,
        mut tried: Tried,
    ) -> Result<Vec<ShrunkMiscompile>> {
        let mut findings = Vec::new();
        while let ProgramVerdict::Wrong(wrong) = &tried.verdict
            && let Some(finding) = self.shrink(&program, wrong, tried.differences)?
        {
            let (before, mut avoided) = (program.clone(), Avoided::default());
            finding
                .pattern
                .iter()
                .for_each(|pattern| avoided.add(pattern));
            program.avoid(&avoided);
            findings.push(finding);
            if program == before || findings.len() == MOST_FINDINGS {
                break;
            }
            tried = self.check(&program.case())?;
        }
        Ok(findings)
    }

    /// Shrinks in the model, which is quicker and on every core, unless only the GPU shows the bug.
    /// Gives `None` if the shrunk program is not wrong again.
    fn shrink(
        &mut self,
        program: &Expressions,
        wrong: &WrongValue,
        differences: Option<usize>,
    ) -> Result<Option<ShrunkMiscompile>> {
        let uses_gpu = differences.is_some_and(|count| count > 0 || wrong.unoptimised.is_none());
        let shrunk = program.shrink(wrong.symptom, |case| -> Result<_> {
            Ok(match self.check_on(case, uses_gpu)?.verdict {
                ProgramVerdict::Wrong(wrong) => Some(wrong.symptom),
                ProgramVerdict::Right | ProgramVerdict::Unchecked(_) => None,
            })
        })?;
        Ok(match self.check(&shrunk.case)?.verdict {
            ProgramVerdict::Wrong(wrong) => Some(ShrunkMiscompile {
                kind: shrunk.kind,
                pattern: shrunk.pattern,
                case: shrunk.case,
                wrong: *wrong,
            }),
            ProgramVerdict::Right | ProgramVerdict::Unchecked(_) => None,
        })
    }
}
