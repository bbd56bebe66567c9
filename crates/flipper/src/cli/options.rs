//! The flags that say where and how to run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::ValueEnum;
use flipper_core::plan::{Route, Settings, Shard};
use flipper_engine::{Choice, Devices};
use flipper_model::Meaning;
use flipper_sass::Target;

use super::progress;
use crate::study::campaign::RunRequest;

/// Where and how to run.
#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// Write the bundle to this new or empty folder [default: flipper-runs/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where to run; auto takes the model only on a machine with no NVIDIA GPU
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    backend: Backend,
    /// Use the code for this architecture [default: the GPU's]
    #[arg(long, value_name = "SM")]
    arch: Option<Target>,
    /// Use this GPU, several such as 0,1,3, or all [default: 0]
    #[arg(long, value_name = "N", value_parser = devices)]
    device: Option<Devices>,
    /// Use this seed in place of the experiment's
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also launch mutants that may hang or fault the GPU
    #[arg(long)]
    allow_unsafe: bool,
    /// Warp instructions that the model may spend on one launch [default: 200 million]
    #[arg(long, value_name = "N")]
    model_budget: Option<u64>,
    /// Run on the model, supposing that the barrier classes mean this, such as holds-yielded or no-wait:reliable
    #[arg(long, value_name = "ID")]
    meaning: Option<Meaning>,
    /// How to find a kernel's loaded code; auto takes the reporter only if the locator fails
    #[arg(
        long,
        value_enum,
        value_name = "ROUTE",
        default_value_t,
        ignore_case = true
    )]
    read_back: ReadBack,
    /// Let the bundle hold the outputs of a capture's launches, which are its program's data
    #[arg(long)]
    keep_data: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum ReadBack {
    #[default]
    Auto,
    Locator,
    Reporter,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Backend {
    #[default]
    Auto,
    Gpu,
    Model,
}

/// What large campaigns add.
#[derive(Clone, Default, clap::Args)]
pub struct CampaignOptions {
    /// Go on with the unfinished bundle at --out, or start it
    #[arg(long, requires = "out")]
    resume: bool,
    /// Run only every N-th mutant, starting with number I
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Launch each mutant once and compare outputs and masks; time only those that differ
    #[arg(long)]
    screen: bool,
    /// When screening, give this mutant or mutation the whole test anyway
    #[arg(long, value_name = "N|NAME", requires = "screen")]
    time: Vec<String>,
}

fn devices(text: &str) -> Result<Devices, &'static str> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(Devices::All);
    }
    let numbers: Result<BTreeSet<u32>, _> = text
        .split(',')
        .map(|number| number.trim().parse())
        .collect();
    numbers
        .map(|numbers| Devices::These(numbers.into_iter().collect()))
        .map_err(|_| "write a number, several such as 0,1,3, or all")
}

impl Options {
    pub fn request(self, scale: CampaignOptions) -> RunRequest {
        RunRequest {
            backend: match self.backend {
                Backend::Auto if self.meaning.is_some() => Choice::Model,
                Backend::Auto => Choice::Auto,
                Backend::Gpu => Choice::Gpu,
                Backend::Model => Choice::Model,
            },
            devices: self.device.unwrap_or_default(),
            settings: Settings {
                arch: self.arch,
                seed: self.seed,
                allow_unsafe: self.allow_unsafe,
                model_budget: self.model_budget,
                meaning: self.meaning,
                route: match self.read_back {
                    ReadBack::Auto => None,
                    ReadBack::Locator => Some(Route::Locator),
                    ReadBack::Reporter => Some(Route::Reporter),
                },
                keeps_data: self.keep_data,
                shard: scale.shard,
                screen: scale.screen,
                picked: scale.time,
                ..Settings::default()
            },
            out: self.out,
            resume: scale.resume,
            monitor: progress::monitor(),
        }
    }
}
