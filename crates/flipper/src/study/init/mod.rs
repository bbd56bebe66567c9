//! A first experiment file for a kernel, from what its code and metadata tell.

mod beyond;
mod bits;
mod classes;
mod declaration;
mod page;
mod syncs;
mod triton;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::text::printable;
use flipper_code::compile::Recipe;
use flipper_code::names::{Pattern, demangle};
use flipper_code::source::SourceLines;
use flipper_core::plan::{Global, preference};
use flipper_cubin::{Container, Cubin, Kernel, Kind};
use flipper_sass::Target;

use declaration::Declared;
use triton::Metadata;

pub use classes::class_changes;
pub use page::Page;
pub use syncs::sync_proposals;

/// How many kernels an error lists.
const LISTED: usize = 20;

/// What the user asked for.
pub struct InitRequest<'a> {
    pub file: &'a Path,
    pub kernel: Option<&'a str>,
    /// The architecture to insist on, and the one to prefer.
    pub arch: Option<Target>,
    pub gpu: Option<Target>,
    pub flags: Vec<String>,
    pub include: Vec<PathBuf>,
    /// Whether to propose nothing but switching syncs off.
    pub only_syncs: bool,
    /// The instruction whose bits to sweep, in place of any other proposal.
    pub bits: Option<&'a str>,
    /// The folder that the experiment file goes in.
    pub folder: &'a Path,
}

/// All that is known of the kernel.
struct Facts<'a> {
    path: &'a Path,
    recipe: Option<&'a Recipe>,
    /// The name to write.
    name: String,
    target: Target,
    kernel: &'a Kernel<'a>,
    lines: SourceLines,
    parameters: Vec<Declared>,
    globals: Vec<Global>,
    /// Whether it uses dynamic shared memory, if there is source to tell.
    has_dynamic_shared: Option<bool>,
    triton: Option<Metadata>,
}

pub fn draft(request: &InitRequest<'_>) -> Result<Page> {
    beyond::refuse_script(request.file)?;
    let path = triton::locate(request.file, request.kernel)?;
    let damaged = |error| Error::file(&path, error);
    let recipe = Recipe::new(path.clone()).map(|recipe| Recipe {
        flags: request.flags.clone(),
        include: request.include.clone(),
        ..recipe
    });
    let compiled = OnceCell::new();
    let container = match &recipe {
        Some(recipe) => {
            let target = request.arch.or(recipe.only_target()).or(request.gpu);
            let made = recipe.compile(target.unwrap_or(Target::DEFAULT))?;
            Container::parse(&compiled.get_or_init(|| made).cubin)
        }
        None if !request.flags.is_empty() || !request.include.is_empty() => {
            return Err(Error::usage(
                "--flag and --include go with a .cu or .ptx file",
            ));
        }
        None => Container::open_deep(&path),
    };
    let container = container.map_err(damaged)?;
    let (bytes, mangled) =
        find(&container, request).map_err(|error| error.within(path.display()))?;
    let cubin = Cubin::parse(&bytes).map_err(damaged)?;
    let kernel = cubin.kernel(&mangled).map_err(damaged)?.unwrap_or_default();
    let text = recipe.as_ref().map(Recipe::text).transpose()?;
    let text = text.as_deref().map(declaration::without_comments);
    let triton = Metadata::beside(&path)?;
    let plain = plain_name(&mangled);
    let is_unique = |plain: &str| {
        let pattern = plain
            .parse::<Pattern>()
            .ok()
            .filter(|_| container.is_bare_cubin());
        let names = cubin.kernel_names();
        pattern.is_some_and(|pattern| {
            names
                .iter()
                .filter(|name| pattern.matches(name))
                .eq([&kernel.name])
        })
    };
    let facts = Facts {
        path: &path,
        recipe: recipe.as_ref(),
        name: if is_unique(&plain) {
            plain
        } else {
            mangled.clone()
        },
        target: cubin.target(),
        kernel: &kernel,
        lines: SourceLines::of_kernel(
            &cubin,
            &kernel,
            compiled.get().and_then(|module| module.twin.as_deref()),
        ),
        parameters: match &triton {
            Some(triton) => triton.parameters(&path, kernel.params.len()),
            None => parameters(&kernel, text.as_deref().unwrap_or_default()),
        },
        globals: Global::all(&cubin, &kernel).map_err(|cause| Error::file(&path, cause))?,
        has_dynamic_shared: text.map(|text| {
            declaration::regex(r"extern\s+(\S+\s+)?(__shared__|\.shared)").is_match(&text)
        }),
        triton,
    };
    match beyond::needs(&facts) {
        Some(needs) => Err(Error::file(&path, beyond::refusal(&needs))),
        None => Page::new(&facts, request),
    }
}

/// A C++ name without its parameters and return type.
fn plain_name(mangled: &str) -> String {
    let signature = demangle(mangled);
    let name = signature
        .rsplit_once('(')
        .map_or(&*signature, |(name, _)| name);
    name.trim_start_matches("void ").to_owned()
}

/// Types from the mangled name, which has templates and typedefs resolved; names from the source.
fn parameters(kernel: &Kernel<'_>, source: &str) -> Vec<Declared> {
    let plain = plain_name(kernel.name);
    let bare = plain
        .split('<')
        .next()
        .and_then(|name| name.rsplit("::").next());
    let whole = |list: Option<Vec<Declared>>| list.filter(|list| list.len() == kernel.params.len());
    let named = whole(declaration::from_source(source, bare.unwrap_or(&plain)));
    let typed = whole(declaration::from_signature(&demangle(kernel.name), source));
    match (typed, named) {
        (Some(typed), Some(named)) => {
            let both = typed.into_iter().zip(named);
            both.map(|(typed, named)| Declared {
                name: named.name,
                ..typed
            })
            .collect()
        }
        (typed, named) => typed
            .or(named)
            .or_else(|| whole(declaration::from_ptx(source, kernel.name)))
            .unwrap_or_default(),
    }
}

/// The cubin that holds the wanted kernel, and the kernel's mangled name.
fn find(container: &Container<'_>, request: &InitRequest<'_>) -> Result<(Vec<u8>, String)> {
    let cubins = container
        .entries()
        .iter()
        .filter(|entry| entry.kind == Kind::Cubin);
    let built: Vec<Target> = cubins.filter_map(|entry| entry.target).collect();
    let has_code = |gpu: &Target| built.iter().any(|target| target.runs_on(*gpu));
    let best = built
        .iter()
        .copied()
        .min_by_key(|&target| preference(target));
    let target = request
        .arch
        .or(request.gpu.filter(has_code))
        .or(best)
        .filter(has_code);
    let target = target
        .ok_or_else(|| Error::usage(format!("it has no code to use: {}", container.summary())))?;
    let wanted = request.kernel.unwrap_or("*");
    let pattern: Pattern = wanted.parse().map_err(Error::usage)?;
    let (mut first, mut matching, mut others) = (None, Vec::new(), Vec::new());
    for image in container.cubins_for(target) {
        let bytes = image.map_err(Error::failed)?.bytes;
        for name in Cubin::parse(&bytes).map_err(Error::failed)?.kernel_names() {
            let list = if pattern.matches(name) {
                &mut matching
            } else {
                &mut others
            };
            list.push(name.to_owned());
        }
        if !matching.is_empty() {
            first.get_or_insert(bytes);
        }
    }
    matching.sort();
    matching.dedup();
    let (cause, names) = match (first, &matching[..]) {
        (Some(bytes), [only]) => return Ok((bytes, only.clone())),
        (Some(_), _) => (
            "several kernels fit; give one as --kernel".to_owned(),
            matching,
        ),
        (None, _) if others.is_empty() => return Err(Error::usage("it has no kernel")),
        (None, _) => (
            format!("it has no kernel `{wanted}` for {target}, only these"),
            others,
        ),
    };
    let mut lines: Vec<String> = names
        .iter()
        .take(LISTED)
        .map(|name| printable(&demangle(name)))
        .collect();
    if names.len() > LISTED {
        lines.push(format!(
            "and {} more; `*` in a name stands for any text",
            names.len() - LISTED
        ));
    }
    Err(Error::usage(format!("{cause}:\n  {}", lines.join("\n  "))))
}
