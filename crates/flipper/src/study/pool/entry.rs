//! One bundle of a pool: checked, judged and scored again, and boiled down.

use std::collections::BTreeSet;
use std::path::Path;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::file::sha256;
use flipper_base::text::{count, offsets};
use flipper_core::Verdict;
use flipper_core::claims::{CLAIMS, Scorecard, recognise};
use flipper_core::judge::record::STAND_IN;
use flipper_core::judge::{MutantResult, Results};
use flipper_core::plan::{Backend, Experiment, Plan};
use flipper_core::pool::{Ground, Judged, Kind, Member, Mutant, Search, Shift};
use flipper_core::spec::case_label;
use flipper_sass::{Table, Target};
use flipper_store::bundle::{self, Checked, SCORECARD};
use flipper_store::envelope;
use serde_json::json;

use crate::study::campaign::Finished;
use crate::study::replicate::search::weigh;
use crate::study::search::Saved;

pub struct Entry {
    pub member: Member,
    pub scorecard: Scorecard,
    /// The claims of whose experiments it holds only some.
    pub partial: BTreeSet<String>,
    /// Those that hardware judged, each with what is the same in any bundle that has it.
    pub mutants: Vec<(String, Mutant)>,
    /// Of its run and its search. A published copy has the same.
    pub fingerprints: Vec<String>,
}

impl Entry {
    pub fn open(folder: &Path, number: usize) -> Result<Entry> {
        use envelope::Kind::{Audit, Replication, Run, Search};
        match envelope::kind(folder, &[Run, Replication, Audit, Search])? {
            Search => Entry::of_search(&Saved::open(folder)?, number),
            _ => Entry::of_bundle(bundle::open_finished(folder)?, number),
        }
    }

    fn of_bundle(bundle: Checked, number: usize) -> Result<Entry> {
        let refuse = |why| Err(Error::usage(why).within(bundle.folder.display()));
        if bundle.plan.workload.is_some() {
            return refuse("a workload tests none of the study's claims, so it cannot be pooled");
        } else if bundle.plan.shard.is_some() {
            return refuse("it is one shard of a run; join the shards with `flipper merge` first");
        } else if bundle.plan.experiments.is_empty() {
            return refuse("an audit of a compiler alone tests none of the study's claims");
        }
        let kind = match bundle.opened.kind {
            envelope::Kind::Replication => Kind::Replication,
            envelope::Kind::Audit => Kind::Audit,
            _ => Kind::Run,
        };
        // Only the counts of its census are taken from it.
        let stored: Option<Scorecard> = bundle.addition(SCORECARD)?;
        let Scorecard { census, claims, .. } = stored.unwrap_or_default();
        let search = Saved::of_replication(&bundle)?;
        let mut finished = Finished {
            plan: bundle.plan,
            results: bundle.results,
            folder: bundle.folder,
        };
        recognise(&mut finished.plan);
        let (mut scorecard, member) = (
            Scorecard::of_stored(String::new(), &finished.cases(), census),
            member(&finished, number, kind),
        );
        let Finished { plan, results, .. } = &finished;
        if plan.format == 1 {
            scorecard.doubt_census(&claims);
        }
        let partial = CLAIMS.iter().filter(|claim| claim.is_partial_in(plan));
        let judged = (results.mutants.iter()).filter(|_| member.ground == Ground::Hardware);
        let mut entry = Entry {
            partial: partial.map(|claim| claim.id.into()).collect(),
            mutants: (judged.filter_map(|it| mutant(&finished, it, &member))).collect(),
            fingerprints: vec![fingerprint(plan, results)],
            scorecard,
            member,
        };
        search.inspect(|search| entry.add_search(search));
        Ok(entry)
    }

    fn of_search(search: &Saved, number: usize) -> Result<Entry> {
        let setup = &search.outcome.state.setup;
        // A search keeps its machine only as `report::machine` words it.
        let (gpu, rest) = (setup.machine.rsplit_once(" (")).unwrap_or((&setup.machine, ""));
        let (architecture, driver) = rest.split_once("), driver ").unzip();
        let architecture = chip(architecture.unwrap_or(&setup.target));
        let member = Member {
            number,
            bundle: search.folder.display().to_string(),
            kind: Kind::Search,
            ground: ground(setup.backend, gpu),
            gpu: gpu.into(),
            has_classes: has_classes(&architecture),
            architecture,
            cards: Vec::new(),
            driver: driver.map(Into::into),
            time: None,
            flipper: setup.flipper.clone(),
            rules: None,
            experiments: Vec::new(),
            voids: 0,
            search: None,
            notes: search.outcome.notes.clone(),
        };
        let scorecard = Scorecard::untested("A search can only find a difference.");
        let mut entry = Entry {
            member,
            scorecard,
            partial: BTreeSet::new(),
            mutants: Vec::new(),
            fingerprints: Vec::new(),
        };
        entry.add_search(search);
        Ok(entry)
    }

    fn add_search(&mut self, Saved { outcome, .. }: &Saved) {
        weigh(&mut self.scorecard, outcome);
        let (state, covered) = (&outcome.state, &outcome.state.coverage);
        let setup = &state.setup;
        let print = json!([setup.seed, setup.target, state.next, state.seconds]);
        self.fingerprints.push(print.to_string());
        let findings = state.findings.iter();
        self.member.search = Some(Search {
            seed: setup.seed,
            changes: setup.changes.clone(),
            programs: covered.programs,
            joins_split: covered.joins_split,
            compared: covered.compared(),
            summary: outcome.summary.clone(),
            is_conclusive: outcome.exit != Exit::Inconclusive,
            findings: (findings.map(|it| format!("`{}`: {}", it.program, it.reason))).collect(),
        });
    }
}

fn ground(backend: Backend, gpu: &str) -> Ground {
    match backend {
        Backend::Model => Ground::Model,
        Backend::Gpu if gpu.starts_with(STAND_IN) => Ground::StandIn,
        Backend::Gpu => Ground::Hardware,
    }
}

/// A target without its suffix.
fn chip(target: &str) -> String {
    let parsed = target.parse::<Target>();
    parsed.map_or(target.into(), |it| Target::new(it.sm).to_string())
}

pub fn has_classes(architecture: &str) -> bool {
    let table = architecture.parse().ok().and_then(Table::for_target);
    table.is_some_and(|it| it.has_classes())
}

fn member(finished: &Finished, number: usize, kind: Kind) -> Member {
    let Finished { plan, results, .. } = finished;
    let environment = results.environment.as_ref();
    let (gpu, architecture) = match environment.map(|it| &it.device) {
        Some(device) => (&device.name[..], Target::new(device.sm).to_string()),
        None => ("the CPU model", chip(&plan.experiments[0].target)),
    };
    let cards = results.environments.iter();
    let cards = BTreeSet::from_iter(cards.map(|it| bundle::card(&it.device.uuid)));
    let built_in = plan.experiments.iter().filter_map(Experiment::built_in);
    let mut notes = Vec::from_iter(results.notes.iter().map(ToString::to_string));
    if let others @ 1.. = plan.experiments.len() - built_in.clone().count() {
        notes.push(format!(
            "No claim counts its {} of experiments that are not built in, or were edited.",
            count(others, "case")
        ));
    }
    Member {
        number,
        bundle: finished.folder.display().to_string(),
        kind,
        ground: ground(environment.map_or(Backend::Model, |_| plan.backend), gpu),
        gpu: gpu.into(),
        has_classes: has_classes(&architecture),
        architecture,
        cards: Vec::from_iter(cards),
        driver: environment.and_then(|it| Some(it.telemetry.as_ref()?.driver_release.clone())),
        time: environment.map(|it| it.time.clone()),
        flipper: plan.flipper.clone(),
        rules: Some(plan.rules),
        experiments: Vec::from_iter(BTreeSet::from_iter(built_in.map(String::from))),
        voids: results.voids().count(),
        search: None,
        notes,
    }
}

fn mutant(finished: &Finished, result: &MutantResult, member: &Member) -> Option<(String, Mutant)> {
    let planned = &finished.plan.experiments[result.experiment];
    let measured = &finished.results.experiments[result.experiment];
    let experiment = planned
        .built_in()
        .filter(|_| result.verdict != Verdict::Skipped)?;
    let (case, sites) = (case_label(&planned.case), result.sites.iter());
    let at = offsets(&Vec::from_iter(sites.clone().map(|it| it.site.offset)));
    let image = finished.plan.mutants[result.id].cubin_sha256()?;
    let timing = result.timing.as_ref().filter(|_| measured.void.is_none());
    let margin = measured.margin.filter(|&it| it > 0.0);
    let shift = timing.zip(margin).map(|(timing, margin)| Shift {
        estimate: timing.estimate,
        interval: timing.interval,
        margin,
        unit: planned.unit().into(),
    });
    let key = format!("{experiment} {case} {image}");
    let mutant = Mutant {
        architecture: member.architecture.clone(),
        experiment: experiment.into(),
        title: planned.name.clone(),
        name: match case.is_empty() {
            true => format!("{} at {at}", result.mutation),
            false => format!("{} at {at} ({case})", result.mutation),
        },
        is_positive_control: result.is_positive_control(),
        is_negative_control: !member.has_classes && sites.clone().any(|it| it.site.changes_class()),
        results: vec![Judged {
            number: member.number,
            mutant: result.id,
            verdict: result.verdict,
            shift,
        }],
    };
    Some((key, mutant))
}

/// What was planned, where and when it ran, and what the originals took. Publishing changes none of it.
fn fingerprint(plan: &Plan, results: &Results) -> String {
    let launches = plan.experiments.iter().map(|it| {
        let inputs = Vec::from_iter(it.arguments.iter().map(|it| &it.sha256));
        json!([it.kernel, it.target, it.grid, it.block, inputs])
    });
    let words = plan.mutants.iter().map(|it| format!("{:?}", it.words()));
    let places = results.environments.iter();
    let places = places.map(|it| (bundle::card(&it.device.uuid), &it.time));
    let times = results
        .experiments
        .iter()
        .map(|it| it.outcome.baseline_times());
    let all = json!([
        plan.flipper,
        plan.meaning,
        Vec::from_iter(launches),
        Vec::from_iter(words),
        Vec::from_iter(places),
        Vec::from_iter(times),
    ]);
    sha256(all.to_string().as_bytes())
}
