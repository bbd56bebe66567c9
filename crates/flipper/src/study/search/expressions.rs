//! A search of the second series. Its folder is a compiler's audit that can be taken further.

use std::time::{Duration, Instant};

use flipper_base::error::{Error, Result};
use flipper_core::plan::Shard;
use flipper_core::spec::Experiments;
use flipper_engine::miscompile::Progress;
use flipper_sass::Target;
use flipper_store::envelope::{self, FolderKind};
use serde::{Deserialize, Serialize};

use super::check_one_gpu;
use super::folder::{check_resumable, lock};
use crate::study::audit::{self, Audit, DriverRecord, Mixing, SecondSeries};
use crate::study::campaign::{self, Campaign};

const STATE: &str = "progress.json";
/// It is saved about this often.
const SPELL: Duration = Duration::from_secs(30);

/// What must be the same for a search to be resumed.
#[derive(Serialize, Deserialize)]
struct Setup {
    flipper: String,
    seed: u64,
    shard: Option<Shard>,
    targets: Vec<String>,
    compiler: String,
    compiler_sha256: String,
    gpu: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct State {
    setup: Setup,
    targets: Vec<Progress>,
}

pub fn run(mut series: SecondSeries, mut request: campaign::RunRequest) -> Result<Audit> {
    check_one_gpu(&request.devices)?;
    let resumed = request
        .out
        .clone()
        .filter(|out| request.resume && out.join(STATE).exists());
    request.resume = resumed.is_some();
    request.settings = Default::default();
    let mut campaign = Campaign::open(request)?;
    let device = campaign.engine.device().cloned();
    if device.is_none() {
        series.compiler.get_or_insert("ptxas".into());
        series
            .targets
            .extend(series.targets.is_empty().then_some(Target::DEFAULT));
    }
    let series = &series;
    let ready = series
        .prepare(device.as_ref(), None)?
        .map_err(Error::failed)?;
    let identity = &ready.compiler.identity;
    let mut state = State {
        setup: Setup {
            flipper: env!("CARGO_PKG_VERSION").into(),
            seed: series.seed,
            shard: series.shard,
            targets: ready.targets().map(|target| target.to_string()).collect(),
            compiler: identity.name.clone(),
            compiler_sha256: identity.sha256.clone(),
            gpu: device.map(|device| device.name),
        },
        targets: ready.start(),
    };
    let folder = match &resumed {
        Some(out) => out.clone(),
        None => {
            let prepared = campaign.prepare(Experiments::Kernels(Vec::new()))?;
            campaign.start_study(prepared, FolderKind::Audit)?.folder
        }
    };
    let _lock = lock(&folder)?;
    if resumed.is_some() {
        let saved: State = envelope::open(&folder, &[FolderKind::Audit])?.json(STATE)?;
        check_resumable(&folder.join(STATE), &saved.setup, &state.setup)?;
        state.targets = saved.targets;
    }
    let save = |state: &State| {
        envelope::add_json(&folder, STATE, state)?;
        let mut record = DriverRecord::of_compiler(identity);
        record.expressions = Some(ready.record(series, &state.targets));
        audit::conclude(
            &folder,
            &record,
            None,
            &Mixing(Vec::new()),
            None,
            Vec::new(),
        )
    };
    let count = |state: &State| {
        state
            .targets
            .iter()
            .map(|own| own.searched.programs)
            .sum::<u64>()
    };
    let (mut audit, began) = (save(&state)?, Instant::now());
    loop {
        let left = series
            .time
            .map_or(SPELL, |time| time.saturating_sub(began.elapsed()));
        let spell = SecondSeries {
            time: Some(left.min(SPELL)),
            ..series.clone()
        };
        let before = count(&state);
        let advanced = ready.advance(&spell, &mut state.targets, &mut campaign.engine, &folder);
        if count(&state) == before {
            return advanced.map(|()| audit);
        }
        audit = save(&state)?;
        advanced.map_err(|error| Error {
            message: format!("{error}\nWhat had been searched is in {}", folder.display()),
            ..error
        })?;
    }
}
