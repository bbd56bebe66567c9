//! An audit of a compiler alone. It needs no GPU, as the model runs the code.

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_core::plan::Settings;
use flipper_core::spec::{Experiments, Spec};
use flipper_engine::miscompile::Optimisation;
use flipper_engine::{Choice, Devices};
use flipper_store::envelope::{self, FolderKind};

use super::own::{self, Own};
use super::record::{DriverRecord, ModuleRecord};
use super::run::conclude;
use super::{Audit, AuditRequest, OpenedRun, Origin, suite};
use crate::study::campaign::{self, Campaign};

pub fn run(request: &AuditRequest, baseline: Option<&OpenedRun>) -> Result<Audit> {
    let specs = match request.experiments.is_empty() {
        true => Vec::new(),
        false => Spec::load_all(&request.experiments)?,
    };
    let module = |spec: Spec| {
        let not_ptx = "with --compiler, an experiment's `source` must be a .ptx file";
        let module =
            suite::own_module(&spec)?.ok_or_else(|| Error::usage(not_ptx).within(&spec.name))?;
        Ok((spec, module))
    };
    let modules: Vec<_> = specs.into_iter().map(module).collect::<Result<_>>()?;
    if modules.is_empty() && baseline.is_some_and(|baseline| baseline.own_targets().count() > 0) {
        return Err(Error::usage(
            "the baseline audited your own PTX, so name the same experiment files again",
        ));
    }
    if modules.is_empty() && request.series.is_empty() {
        return Err(Error::usage(
            "with no programs and no experiment, there is nothing to audit",
        ));
    }
    let mut campaign = Campaign::open(campaign::RunRequest {
        out: request.out.clone(),
        devices: Devices::First,
        backend: Choice::Model,
        settings: Settings::default(),
        resume: false,
        monitor: request.monitor.clone(),
    })?;
    let ready = request
        .series
        .prepare(None, baseline)?
        .map_err(Error::failed)?;
    // The bundle is that of a run with no experiments.
    let prepared = campaign.prepare(Experiments::Kernels(Vec::new()))?;
    if let Some(baseline) = baseline {
        let own = Origin {
            name: "this audit",
            plan: &prepared.plan,
            devices: Vec::new(),
        };
        request.mixing.check([&Origin::of(baseline), &own])?;
    }
    let folder = campaign.start_study(prepared, FolderKind::Audit)?.folder;
    let (mut record, mut all) = (
        DriverRecord::of_compiler(&ready.compiler.identity),
        Vec::new(),
    );
    for target in ready.targets() {
        for (case, (spec, (name, ptx))) in modules.iter().enumerate() {
            let mut compiled = ModuleRecord {
                name: format!("{name}-{target}"),
                target: Some(target.to_string()),
                ptx_sha256: sha256(ptx.as_bytes()),
                error: None,
            };
            let name = format!("{} for {target}", spec.name);
            match own::compile(&ready.compiler, ptx, target, Optimisation::Optimised)? {
                Err(why) => {
                    (record.launched.not_run).push(format!("{name}: it did not compile: {why}"));
                    compiled.error = Some(why.to_string());
                }
                Ok(cubin) => {
                    envelope::add(&folder, compiled.file(), cubin)?;
                    all.push(Own {
                        case,
                        name,
                        optimised: compiled.file(),
                        unoptimised: own::add_unoptimised(
                            &ready.compiler,
                            &compiled.name,
                            ptx,
                            target,
                            &folder,
                        )?,
                    });
                }
            }
            record.compiled.push(compiled);
        }
    }
    let engine = &mut campaign.engine;
    let run = OpenedRun::under_way(&folder)?;
    record
        .launched
        .add_own(engine, &request.experiments, &all, &run)?;
    record.expressions = ready.run(&request.series, engine, &folder)?;
    conclude(
        &folder,
        &record,
        baseline,
        &request.mixing,
        None,
        Vec::new(),
    )
}
