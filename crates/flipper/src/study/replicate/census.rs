//! The code that the study's static claims are held against.

use std::path::PathBuf;

use flipper_base::error::Result;
use flipper_code::filter::Filter;
use flipper_code::{Input, builtin, scan};
use flipper_core::claims::Counted;

/// Counts over some files, or with none over the built-in kernels.
pub fn take(libraries: &[PathBuf]) -> Result<Counted> {
    let mut counted = Counted::default();
    let mut add = |input: Input<'_>| -> Result<()> {
        Filter::default().require_cubin(&input)?;
        for (target, tally) in scan::survey(&input)?.targets {
            if tally.functions > 0 {
                let sum = counted.targets.entry(target).or_default();
                sum.merge(tally.features);
            }
        }
        Ok(())
    };
    for kernels in builtin::KERNELS.iter().filter(|_| libraries.is_empty()) {
        for (_, bytes) in kernels.cubins {
            add(Input::embedded(kernels.folder.as_ref(), bytes)?)?;
        }
    }
    for path in libraries {
        add(Input::open(path)?)?;
    }
    counted.libraries = Vec::from_iter(libraries.iter().map(|path| path.display().to_string()));
    Ok(counted)
}
