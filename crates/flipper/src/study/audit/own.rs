//! Holding a compiler's code for the user's own PTX to the unoptimised build, and to ptxas's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flipper_base::error::{Error, Result};
use flipper_core::drift::{BuildVerdict, Side, hold_build};
use flipper_core::plan::Settings;
use flipper_core::spec::{CodeOrigin, Experiments, Spec};
use flipper_engine::miscompile::{Built, Compiler, Optimisation};
use flipper_engine::{Engine, Start};
use flipper_sass::{Suffix, Target};
use flipper_store::envelope::{self, FolderKind};

use super::OpenedRun;
use super::launched::TIMED_LOADS;
use super::record::{DriverBuild, Launched, WrongResult};

const UNOPTIMISED: &str = "own-ptx-unoptimised";
/// A real module can take a compiler minutes.
const DEADLINE: Duration = Duration::from_secs(600);

/// An experiment whose source is PTX, and its code from the compiler that is audited.
pub struct Own {
    /// Its place among the files' cases, and its name here.
    pub case: usize,
    pub name: String,
    /// The cubins, within the bundle. The error says why there is no unoptimised one.
    pub optimised: String,
    pub unoptimised: Result<String, String>,
}

/// An original of a run.
fn side(run: &OpenedRun, experiment: usize) -> Side<'_> {
    Side {
        run,
        experiment,
        mutant: None,
    }
}

/// Compiles a user's module. One that is written for a single chip takes that chip's own target.
pub fn compile(
    compiler: &Compiler,
    ptx: &str,
    target: Target,
    level: Optimisation,
) -> Result<Built> {
    let mut session = compiler.session();
    session.deadline = DEADLINE;
    let exact = Target {
        suffix: Suffix::Architecture,
        ..target
    };
    Ok(match session.compile(ptx, target, level)? {
        Err(why) if exact != target => session.compile(ptx, exact, level)?.or(Err(why)),
        built => built,
    })
}

/// Adds a module's unoptimised code to the bundle, and gives its name there.
pub fn add_unoptimised(
    compiler: &Compiler,
    name: &str,
    ptx: &str,
    target: Target,
    folder: &Path,
) -> Result<Result<String, String>> {
    let path = format!("compiled/{name}-unoptimised.cubin");
    match compile(compiler, ptx, target, Optimisation::Unoptimised)? {
        Ok(cubin) => envelope::add(folder, &path, cubin).map(|()| Ok(path)),
        Err(why) => Ok(Err(format!("it did not compile with -O0: {why}"))),
    }
}

/// The experiments of these files, each with the cubin that `code` chooses, if it chooses one.
fn with_code(
    files: &[PathBuf],
    all: &[Own],
    folder: &Path,
    code: impl Fn(&Own) -> Option<&String>,
) -> Result<Vec<Spec>> {
    let (mut specs, mut unused) = (Vec::new(), BTreeMap::new());
    for (own, cubin) in all.iter().filter_map(|own| Some((own, code(own)?))) {
        // A case is loaded anew for each target.
        if !unused.contains_key(&own.case) {
            unused.extend(Spec::load_all(files)?.into_iter().enumerate());
        }
        let changed = || Error::failed("an experiment's file changed during the audit");
        let mut spec = unused.remove(&own.case).ok_or_else(changed)?;
        spec.name = own.name.clone();
        spec.kernel.code = CodeOrigin::File {
            folder: folder.into(),
            name: cubin.clone(),
        };
        // A selector is written for one compiler's code.
        spec.mutations = Arc::new([]);
        specs.push(spec);
    }
    Ok(specs)
}

fn run(engine: &mut Engine, specs: Vec<Spec>, folder: &Path) -> Result<Option<OpenedRun>> {
    if specs.is_empty() {
        return Ok(None);
    }
    let prepared = engine.prepare(Experiments::Kernels(specs), &Settings::default())?;
    engine.run_into(
        &prepared,
        Some(folder),
        Start::New(FolderKind::Run),
        |_, _| (),
    )?;
    OpenedRun::open(folder).map(Some)
}

impl Launched {
    /// Launches both builds of each experiment. `audit` is the audit's own run, which on a GPU has
    /// ptxas's code for each case.
    pub fn add_own(
        &mut self,
        engine: &mut Engine,
        files: &[PathBuf],
        all: &[Own],
        audit: &OpenedRun,
    ) -> Result<()> {
        let folder = &audit.folder;
        let mut specs = with_code(files, all, folder, |own| Some(&own.optimised))?;
        specs
            .iter_mut()
            .for_each(|spec| spec.measure.baseline_loads = TIMED_LOADS);
        let Some(optimised) = run(engine, specs, &DriverBuild::OwnPtx.path(folder))? else {
            return Ok(());
        };
        self.arms.push(DriverBuild::OwnPtx);
        let mut specs = with_code(files, all, folder, |own| own.unoptimised.as_ref().ok())?;
        specs
            .iter_mut()
            .for_each(|spec| spec.measure = spec.measure.untimed());
        let unoptimised = run(engine, specs, &folder.join(UNOPTIMISED))?;
        let mut plain = unoptimised
            .iter()
            .flat_map(|run| (0..).map(move |index| side(run, index)));
        for (index, own) in all.iter().enumerate() {
            let case = side(&optimised, index);
            let mut references = Vec::from_iter(
                (own.case < audit.plan.experiments.len())
                    .then_some(own.case)
                    .map(|index| ("ptxas's code", side(audit, index))),
            );
            match &own.unoptimised {
                Ok(_) => references.extend(plain.next().map(|case| ("the unoptimised code", case))),
                Err(why) => self.not_run.push(format!("{}: {why}", case.label())),
            }
            for (name, reference) in references {
                if self.hold(case, name, reference)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Notes how a case did beside another build of it, and gives whether it was wrong.
    fn hold(&mut self, case: Side<'_>, name: &str, reference: Side<'_>) -> Result<bool> {
        let subject = case.label();
        match hold_build(case, name, reference)? {
            BuildVerdict::Agrees => self.own_agreed += 1,
            BuildVerdict::Unjudged(why) => self.not_run.push(format!("{subject}: {why}")),
            BuildVerdict::Wrong(reason) => {
                self.wrong.push(WrongResult {
                    subject,
                    reason,
                    ptx: None,
                });
                return Ok(true);
            }
        }
        Ok(false)
    }
}
