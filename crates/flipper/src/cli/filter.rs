//! The flags that choose cubins, kernels and instructions of a file.

use flipper_code::filter::Filter;
use flipper_code::names::Pattern;
use flipper_code::select::Selector;
use flipper_code::site::SiteId;
use flipper_sass::Target;

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only cubins built for this target; sm_120 takes in sm_120a and sm_120f
    #[arg(long, value_name = "SM")]
    arch: Option<Target>,
    /// Only cubins that load on a GPU of this architecture, as sm_80 code does on sm_86
    #[arg(long, value_name = "SM", conflicts_with = "arch")]
    gpu: Option<Target>,
    /// Leave out the unlinked copies that a linked file keeps, which the driver never loads
    #[arg(long)]
    linked: bool,
    /// Only this kernel, mangled or not, where * stands for any text; may be repeated
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<Pattern>,
    /// Only instructions that meet these conditions: family, opcode, class, at, line, matches, holds, lacks
    #[arg(long, value_name = "K=V,...")]
    select: Option<Selector>,
    /// Only the sites with these ids, as `scan --sites` prints them
    #[arg(long = "site", value_name = "ID", value_delimiter = ',')]
    sites: Vec<SiteId>,
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Filter {
        Filter {
            arch: args.arch,
            gpu: args.gpu,
            linked: args.linked,
            kernels: args.kernels,
            select: args.select,
            sites: args.sites,
            cubins: Vec::new(),
        }
    }
}
