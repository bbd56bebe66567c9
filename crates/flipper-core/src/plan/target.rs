//! Choosing an experiment's architecture, and finding its cubin.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use flipper_base::error::{Error, Result, nearest};
use flipper_code::Input;
use flipper_code::builtin::Kernels;
use flipper_code::compile::Compiled;
use flipper_code::filter::Filter;
use flipper_code::names::Pattern;
use flipper_code::source::SourceLines;
use flipper_cubin::{Container, Cubin, Kernel, Kind};
use flipper_gpu::Builder;
use flipper_sass::{Table, Target};

use crate::spec::{CodeOrigin, Spec};

/// What the code has to run on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    /// From `--arch`.
    pub arch: Option<Target>,
    pub gpu: Option<Target>,
    /// Whose code of the built-in kernels.
    pub builder: Builder,
    pub without_mercury: bool,
}

/// The cubin that holds an experiment's kernel.
pub struct Binary {
    /// Its file, and its place there.
    pub origin: String,
    pub bytes: Vec<u8>,
    pub sha256: String,
    /// The kernel's mangled name.
    pub kernel: String,
    pub lines: SourceLines,
    /// What compiled it from `source`, or from a built-in kernel's PTX.
    pub compiler: Option<String>,
    /// Whether it stands for a built-in cubin of CUDA 13.0, and so may lack that one's instructions.
    pub is_substitute: bool,
}

impl Binary {
    /// The cubin and its kernel, in its own bytes or in a patched copy of them.
    pub fn parse<'i>(&self, image: &'i [u8]) -> Result<(Cubin<'i>, Kernel<'i>)> {
        let damaged = |cause: String| Error::failed(cause).within(&self.origin);
        let cubin = Cubin::parse(image).map_err(|error| damaged(error.to_string()))?;
        match cubin.kernel(&self.kernel) {
            Ok(Some(kernel)) => Ok((cubin, kernel)),
            Ok(None) => Err(damaged("the kernel is missing".into())),
            Err(error) => Err(damaged(error.to_string())),
        }
    }

    /// Each case's cubin. Successive cases of one kernel share theirs.
    pub fn find_all(specs: &[Spec], wanted: Wanted) -> Result<Vec<Arc<Binary>>> {
        let mut binaries = Vec::new();
        let alike = |a: &Spec, b: &Spec| {
            Arc::ptr_eq(&a.source, &b.source) && a.kernel.name == b.kernel.name
        };
        for cases in specs.chunk_by(alike) {
            binaries.extend(std::iter::repeat_n(
                Arc::new(Binary::find(&cases[0], wanted)?),
                cases.len(),
            ));
        }
        Ok(binaries)
    }

    pub fn find(spec: &Spec, wanted: Wanted) -> Result<Binary> {
        if let (Some(arch), Some(gpu)) = (wanted.arch, wanted.gpu)
            && !arch.runs_on(gpu)
        {
            return Err(Error::usage(format!(
                "code for {arch} cannot run on this GPU, which is {gpu}; `--backend model` can run it"
            )));
        }
        let target = match wanted.arch.or(wanted.gpu) {
            Some(target) => target,
            None => model_target(spec, wanted.builder)?,
        };
        let spans = &spec.kernel.spans;
        let compiled = OnceCell::new();
        let (origin, container) = open(spec, target, wanted.builder, &compiled)?;
        let mut names: Vec<String> = Vec::new();
        let mut images = container.cubins_for(target).peekable();
        if images.peek().is_none() {
            let message = format!("{origin} has no code for {target}: {}", container.summary());
            return Err(spec.source.error(&spans.code, message));
        }
        for image in images {
            let damaged = |error| Error::failed(error).within(&origin);
            let image = image.map_err(damaged)?;
            let cubin = Cubin::parse(&image.bytes).map_err(damaged)?;
            let kernels = cubin.kernel_names();
            let kernel = choose(&kernels, &spec.kernel.name, container.is_bare_cubin());
            if let Some(kernel) = kernel.map_err(|cause| spec.source.error(&spans.name, cause))? {
                let stripped = wanted.without_mercury.then(|| cubin.without_mercury());
                let stripped = stripped.transpose().map_err(damaged)?.flatten();
                let twin = compiled.get().and_then(|build| build.twin.as_deref());
                let found = cubin.kernel(&kernel).map_err(damaged)?.unwrap_or_default();
                let lines = match &spec.kernel.code {
                    CodeOrigin::File { folder, name } => {
                        SourceLines::of_file(&cubin, &found, &file(folder, name, target))
                    }
                    _ => SourceLines::of_kernel(&cubin, &found, twin),
                };
                let origin = match container.is_bare_cubin() {
                    true => origin,
                    false => format!("{origin}, {}", image.entry),
                };
                let bytes = stripped.unwrap_or(image.bytes);
                return Ok(Binary {
                    origin,
                    kernel,
                    lines,
                    sha256: flipper_base::file::sha256(&bytes),
                    bytes,
                    compiler: compiled.get().map(|compiled| compiled.compiler.clone()),
                    is_substitute: is_substitute(&spec.kernel.code, target, wanted.builder),
                });
            }
            names.extend(kernels.into_iter().map(str::to_owned));
        }
        Err(spec.source.error(
            &spans.name,
            unknown_kernel(&origin, &spec.kernel.name, &names),
        ))
    }
}

/// The kernel with this mangled name. Where `kernels` is all there are, its C++ name will do.
fn choose(kernels: &[&str], wanted: &str, complete: bool) -> Result<Option<String>, String> {
    if kernels.contains(&wanted) {
        return Ok(Some(wanted.to_owned()));
    }
    let pattern = wanted.parse::<Pattern>().ok().filter(|_| complete);
    let fits = |name: &&str| {
        pattern
            .as_ref()
            .is_some_and(|pattern| pattern.matches(name))
    };
    match &kernels.iter().copied().filter(fits).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some((*only).to_owned())),
        several => Err(format!(
            "`{wanted}` could be any of `{}`",
            several.join("`, `")
        )),
    }
}

/// The code and what to call it. Compiled source is left in `compiled`.
fn open<'a>(
    spec: &Spec,
    target: Target,
    builder: Builder,
    compiled: &'a OnceCell<Arc<Compiled>>,
) -> Result<(String, Container<'a>)> {
    match &spec.kernel.code {
        CodeOrigin::File { folder, name } => {
            let path = file(folder, name, target);
            let container =
                Container::open_deep(&path).map_err(|error| Error::file(&path, error))?;
            Ok((path.display().to_string(), container))
        }
        CodeOrigin::Source(recipe) => {
            let fresh = recipe.compile(target)?;
            let container = Container::parse(&compiled.get_or_init(|| fresh.into()).cubin);
            let container = container.map_err(|error| Error::file(&recipe.path, error))?;
            Ok((recipe.path.display().to_string(), container))
        }
        CodeOrigin::Builtin(kernels) => {
            let (sm, bytes) = kernels.cubin(target, builder).ok_or_else(|| {
                let message = not_built(kernels, target, builder);
                spec.source.error(&spec.kernel.spans.code, message)
            })?;
            let older = is_substitute(&spec.kernel.code, target, builder);
            let within = if older { "12.8/" } else { "" };
            Ok((
                format!("the built-in {within}sm_{sm}.cubin"),
                Container::parse(bytes).map_err(Error::failed)?,
            ))
        }
        CodeOrigin::FromDriver(kernels, made) => Ok((
            format!(
                "the built-in PTX of `{}`, compiled by the driver",
                kernels.folder
            ),
            Container::parse(&compiled.get_or_init(|| made.clone()).cubin)
                .map_err(Error::failed)?,
        )),
    }
}

fn is_substitute(code: &CodeOrigin, target: Target, builder: Builder) -> bool {
    match code {
        CodeOrigin::Builtin(kernels) => {
            kernels.cubin(target, builder) != kernels.cubin(target, Builder::default())
        }
        CodeOrigin::FromDriver(..) => true,
        CodeOrigin::File { .. } | CodeOrigin::Source(_) => false,
    }
}

fn not_built(kernels: &Kernels, target: Target, builder: Builder) -> String {
    if builder == Builder::Driver && kernels.serves(target) {
        return format!(
            "FLIPPER_CUBINS asks for the driver's compiler, which takes an {target} GPU"
        );
    }
    let built = Vec::from_iter(kernels.built_by(builder).map(|(sm, _)| format!("sm_{sm}")));
    let way = match kernels.serves(target) {
        true => "; on such a GPU its driver compiles them",
        false => "",
    };
    format!(
        "these kernels are built for {}, not {target}{way}",
        built.join(", ")
    )
}

fn file(folder: &Path, name: &str, target: Target) -> std::path::PathBuf {
    folder.join(name.replace("{arch}", &target.to_string()))
}

/// The best architecture for which there is both code and a mutation.
fn model_target(spec: &Spec, builder: Builder) -> Result<Target> {
    let first = Target::DEFAULT;
    let mut offered: Vec<Target> = match &spec.kernel.code {
        CodeOrigin::Builtin(kernels) | CodeOrigin::FromDriver(kernels, _) => {
            Vec::from_iter(kernels.built_by(builder).map(|(sm, _)| Target::new(sm)))
        }
        CodeOrigin::Source(recipe) => match recipe.only_target() {
            Some(target) => vec![target],
            None => Table::all().map(|table| table.target()).collect(),
        },
        CodeOrigin::File { folder, name } if name.contains("{arch}") => {
            let targets = Table::all().map(|table| table.target());
            targets
                .filter(|&target| file(folder, name, target).exists())
                .collect()
        }
        CodeOrigin::File { folder, name } => {
            let path = folder.join(name);
            let container = Input::open_listed(&path, &Filter::default())?.container;
            let cubins = container
                .entries()
                .iter()
                .filter(|entry| entry.kind == Kind::Cubin);
            cubins.filter_map(|entry| entry.target).collect()
        }
    };
    offered.sort_by_key(|&target| {
        let applies = spec
            .mutations
            .iter()
            .any(|mutation| mutation.arch.includes(target));
        (!applies, preference(target))
    });
    Ok(offered.first().copied().unwrap_or(first))
}

/// A key that sorts the architectures that the model knows best first.
pub fn preference(target: Target) -> impl Ord {
    let rank = Target::MODELLED
        .iter()
        .position(|modelled| modelled.sm == target.sm);
    (
        rank.unwrap_or(Target::MODELLED.len()),
        std::cmp::Reverse(target.sm),
    )
}

fn unknown_kernel(origin: &str, wanted: &str, names: &[String]) -> String {
    let all = || names.iter().map(String::as_str);
    // A C++ kernel's mangled name holds its plain one.
    let near = nearest(wanted, all().filter(|name| name.contains(wanted)))
        .or_else(|| nearest(wanted, all()));
    match near {
        Some(near) => format!("{origin} has no kernel `{wanted}`; did you mean `{near}`?"),
        None => format!("{origin} has no kernel `{wanted}`, nor any other"),
    }
}
