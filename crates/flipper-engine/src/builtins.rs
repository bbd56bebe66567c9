//! Having the driver compile the built-in kernels, for a GPU that has no cubins of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use flipper_base::error::{Error, Result};
use flipper_code::builtin::Kernels;
use flipper_code::compile::Compiled;
use flipper_core::plan::Settings;
use flipper_core::spec::{CodeOrigin, Spec};
use flipper_cubin::Cubin;
use flipper_gpu::Error::{Cancelled, Killed};
use flipper_gpu::Gpu;
use flipper_sass::Target;

/// Gives each experiment that needs it the driver's code in place of its built-in kernels.
pub fn compile_missing(specs: &mut [Spec], settings: &Settings, gpu: &mut Gpu) -> Result<()> {
    let target = Target::new(gpu.device().sm);
    let builder = settings.builder_on(Some(gpu.device()))?;
    if settings.arch.is_some_and(|arch| arch.sm != target.sm) {
        return Ok(());
    }
    let mut done = BTreeMap::new();
    for spec in specs {
        let CodeOrigin::Builtin(kernels) = spec.kernel.code else {
            continue;
        };
        if kernels.cubin(target, builder).is_none() && kernels.serves(target) {
            if !done.contains_key(kernels.folder) {
                done.insert(kernels.folder, Arc::new(compile(kernels, target, gpu)?));
            }
            spec.kernel.code = CodeOrigin::FromDriver(kernels, done[kernels.folder].clone());
        }
    }
    Ok(())
}

fn compile(kernels: &Kernels, target: Target, gpu: &mut Gpu) -> Result<Compiled> {
    let refuse = |cause: String| {
        Error::failed(format!(
            "the built-in kernels `{}` need the driver's compiler on this {target} GPU, and {cause}. \
             Install the whole driver, with its PTX compiler, or use kernels of your own",
            kernels.folder
        ))
    };
    let cubin = gpu.compile(kernels.ptx).map_err(|error| match error {
        Killed(_) | Cancelled => error.into(),
        _ => refuse(format!("it failed: {error}")),
    })?;
    let parsed = Cubin::parse(&cubin);
    let made = parsed.map_err(|error| refuse(format!("its code cannot be read: {error}")))?;
    if made.target().sm != target.sm {
        return Err(refuse(format!("it made code for {}", made.target())));
    }
    let compiler = format!("the driver's, of CUDA {}", gpu.device().cuda);
    Ok(Compiled {
        cubin,
        compiler,
        twin: None,
    })
}
