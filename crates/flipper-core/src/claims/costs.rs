//! The study's cost laws.

use super::cases::{Case, Cases};
use super::fit::{PATHS, slope_and_curvature};
use super::table::CostLaw;
use super::{Claim, ClaimStatus, Estimate};

/// How far a ratio may lie from the study's.
const TOLERANCE: f64 = 0.03;
/// How much of T(32) a k² term may account for, in percent.
const CURVATURE: f64 = 2.0;
/// The key that sweeps k.
const K: &str = "in.modulo";

/// `None` if a figure that it needs is missing.
pub fn test(law: CostLaw, claim: Claim, cases: &Cases<'_>) -> Option<Claim> {
    match law {
        CostLaw::Linear => linear(claim, cases),
        CostLaw::NoCurvature => curvature(claim, cases),
        CostLaw::LaneEfficiency => lanes(claim, cases),
        CostLaw::Occupancy => occupancy(claim, cases),
        CostLaw::Predication => predication(claim, cases),
    }
}

/// Something of each case from k = 1 to 32.
fn curve<T>(cases: &Cases<'_>, read: impl Fn(Case<'_>) -> Option<T>) -> Option<[T; PATHS]> {
    let each = (1..=PATHS as u64).map(|k| read(cases.find("cost-laws", "branched", &[(K, k)])?));
    each.collect::<Option<Vec<T>>>()?.try_into().ok()
}

/// T(32)/T(1).
fn penalty(
    cases: &Cases<'_>,
    experiment: &str,
    kernel: &str,
    rest: &[(&str, u64)],
) -> Option<Estimate> {
    let time = |k| {
        cases
            .find(experiment, kernel, &[rest, &[(K, k)]].concat())?
            .time()
    };
    Some(time(32)?.over(time(1)?))
}

fn linear(claim: Claim, cases: &Cases<'_>) -> Option<Claim> {
    let [slope, _] = slope_and_curvature(&curve(cases, |case| Some(case.time()?.value))?);
    let ratio = penalty(cases, "cost-laws", "branched", &[])?;
    let status = ClaimStatus::within(
        &[ratio],
        31.7 * (1.0 - TOLERANCE)..=31.9 * (1.0 + TOLERANCE),
    );
    let claim = claim
        .found(
            status,
            format!("T(32)/T(1) = {ratio}; s = {slope:.0} cycles"),
        )
        .note(
            "The kernels are flipper's own, so ratios compare with the study's and slopes do not.",
        );
    Some(claim.estimate("ratio", ratio).estimate("slope", slope))
}

fn curvature(claim: Claim, cases: &Cases<'_>) -> Option<Claim> {
    let times = curve(cases, |case| Some(case.time()?.value))?;
    let [_, quadratic] = slope_and_curvature(&times);
    let share = quadratic.times(100.0 * (PATHS * PATHS) as f64 / times[PATHS - 1]);
    let status = ClaimStatus::within(&[share], f64::NEG_INFINITY..=CURVATURE);
    let claim = claim
        .found(status, format!("a fitted k² term is {share}% of T(32)"))
        .note(format!("It holds if that share is under {CURVATURE}%."));
    Some(claim.estimate("percent", share))
}

fn lanes(claim: Claim, cases: &Cases<'_>) -> Option<Claim> {
    let lanes = curve(cases, |case| Some(case.modelled()?.active_lanes))?;
    let errors = (1..)
        .zip(lanes)
        .map(|(k, lanes)| (lanes * f64::from(k) / 32.0 - 1.0).abs());
    let (worst, last) = (errors.fold(0.0, f64::max), lanes[PATHS - 1]);
    let ours = format!(
        "{last:.2} at k = 32; within {:.1}% of 32/k for every k",
        100.0 * worst
    );
    let claim = claim.found(ClaimStatus::of(worst <= TOLERANCE), ours).note(
        "Counted by the CPU model, not by hardware. The excess over 1 is the code that all lanes share, which differs between kernels.",
    );
    Some(claim.figure("lanes", last).figure("percent", 100.0 * worst))
}

fn occupancy(mut claim: Claim, cases: &Cases<'_>) -> Option<Claim> {
    let (mut ratios, mut texts) = (Vec::new(), Vec::new());
    for case in cases
        .of("occupancy")
        .into_iter()
        .filter(|case| case.value(K) == Some(1))
    {
        let block = case.value("block")?;
        let ratio = penalty(cases, "occupancy", "branched", &[("block", block)])?;
        claim = claim.estimate(&format!("ratio_{}_warps", block / 32), ratio);
        texts.push(format!("{ratio:.1} at {}", block / 32));
        ratios.push(ratio);
    }
    ratios.first()?;
    let status = ClaimStatus::within(&ratios, 28.0 * (1.0 - TOLERANCE)..=f64::INFINITY);
    let ours = format!("T(32)/T(1) = {} warps a multiprocessor", texts.join(", "));
    Some(claim.found(status, ours))
}

fn predication(claim: Claim, cases: &Cases<'_>) -> Option<Claim> {
    let folded = penalty(cases, "cost-laws", "folded", &[])?;
    let predicated = penalty(cases, "predication", "predicated", &[])?;
    let one_path = |experiment, kernel| cases.find(experiment, kernel, &[(K, 1)])?.time();
    let price = one_path("predication", "predicated")?.over(one_path("cost-laws", "branched")?);
    let status = ClaimStatus::within(&[folded, predicated], 1.0 - TOLERANCE..=1.0 + TOLERANCE);
    let claim = claim
        .found(status, format!("T(32)/T(1) = {folded} with the path folded into data, {predicated} with a predicate on each"))
        .note(format!("Predicated code issues all 32 paths whatever k is, which takes {:.1} times one path.", price.value));
    Some(
        claim
            .estimate("folded", folded)
            .estimate("predicated", predicated),
    )
}
