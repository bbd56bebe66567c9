//! Whether each site ran and met a split warp: by the GPU's probes, and failing those by the model.

use flipper_sass::Opcode;

use super::Original;
use crate::judge::record::{Coverage, Ending, Observed, Reach};
use crate::judge::results::SiteResult;
use crate::plan::{Backend, Plan};

pub fn fill(
    sites: &mut [SiteResult],
    observed: &Observed,
    original: &mut Original<'_>,
    plan: &Plan,
) {
    for site in sites.iter_mut() {
        let Some(table) = &original.table else { break };
        site.is_join = matches!(
            site.site.opcode(table),
            Some(Opcode::Bsync | Opcode::Warpsync)
        );
        site.needs_split = site.site.needs_split(table);
    }
    let is_trusted = plan.backend == Backend::Model || original.model_agrees;
    let prediction = observed.model.as_ref().filter(|_| is_trusted);
    let is_complete = prediction
        .filter(|prediction| prediction.covers_launch())
        .and_then(|prediction| prediction.runs.first())
        .is_some_and(|run| run.end == Ending::Finished);
    let coverages = prediction.map_or(&[][..], |prediction| &prediction.coverage);
    for (site, coverage) in sites.iter_mut().zip(coverages) {
        if is_complete || coverage.issued > 0 {
            site.cover(coverage);
        }
    }
    if !plan.rules.needs_site_controls() {
        for (site, &ran) in sites
            .iter_mut()
            .zip(&observed.probes)
            .filter(|(_, ran)| ran.is_some())
        {
            (site.ran, site.shown_by) = (ran, Some(Backend::Gpu));
        }
        return;
    }
    let mut probed = sites.iter().zip(&observed.reach);
    original.model_is_contradicted |= probed.any(|(site, reach)| contradicts(reach, site));
    for (index, site) in sites.iter_mut().enumerate() {
        site.met_split = match site.is_join {
            true => site.split,
            false => site.coverage.as_ref().and_then(|seen| seen.region_joined),
        };
        // The blocks that were left out may split where these did not.
        if plan.rules.analyses_races() && !is_complete {
            site.met_split.take_if(|met_split| !*met_split);
        }
        if original.model_is_contradicted {
            (site.ran, site.shown_by, site.split, site.met_split) = (None, None, None, None);
        }
        if let Some(reach) = observed.reach.get(index) {
            take(site, reach);
            site.planted = original.site_control(site.site.offset);
        }
    }
}

/// Whether the probes deny what the model said of a site. A barrier that opens early joins nothing
/// in the model, so the GPU may see a split where the model counts none.
fn contradicts(reach: &Reach, site: &SiteResult) -> bool {
    let has_joined = |seen: &Coverage| seen.joined > 0;
    reach
        .ran()
        .zip(site.ran)
        .is_some_and(|(gpu, model)| gpu != model)
        || (site.is_join
            && reach.met_split() == Some(false)
            && site.coverage.as_ref().is_some_and(has_joined))
}

fn take(site: &mut SiteResult, reach: &Reach) {
    if let Some(probed) = &reach.site {
        (site.ran, site.shown_by) = (reach.ran(), Some(Backend::Gpu));
        (site.split, site.probed) = (Some(probed.split > 0), Some(probed.clone()));
    }
    if reach.met_split().is_some() {
        site.met_split = reach.met_split();
    } else if site.met_split == Some(true) {
        site.shown_by = Some(Backend::Model);
    }
    if site.is_join {
        site.split = site.met_split;
    }
}
