//! The modules that one process has loaded, and which of them a kernel is from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use flipper_base::file::sha256;
use flipper_code::memory::{may_poll, parameters_read, writes_surface};
use flipper_cubin::{Cubin, Param};
use flipper_sass::{Flow, Table};

use super::choice::Identity;
use super::link::{Asked, Link, Refusal};
use super::variables::{self, ModuleVariable};
use crate::wire::{Bytes, Home, Module, Request, Span};

/// What it takes to record a launch of one kernel.
pub struct KernelFacts {
    pub identity: Identity,
    pub module: Arc<Vec<u8>>,
    /// Where each parameter lies among them all,
    pub layout: Vec<Span>,
    /// and the bytes of them that its code reads, where that is known.
    pub parameters_read: Option<Vec<Range<u64>>>,
    pub variables: Vec<ModuleVariable>,
    /// Whether it has a loop that could wait for a write from elsewhere.
    pub may_poll: bool,
    pub writes_surface: bool,
    /// Why an extra launch of it could not be undone, if it could not.
    pub side_effect: Option<&'static str>,
    registers: u32,
}

struct LoadedModule {
    number: u32,
    cubin: Arc<Vec<u8>>,
    names: HashSet<String>,
    /// Those that have been looked up.
    kernels: HashMap<String, Arc<KernelFacts>>,
}

/// By CUPTI's number for each.
#[derive(Default)]
pub struct Modules(BTreeMap<u32, LoadedModule>);

impl Modules {
    /// The kernel of this name whose function the driver has described as `home`.
    pub fn find(&mut self, link: &mut Link, home: &Home, name: &str) -> Asked<Arc<KernelFacts>> {
        for Module { number, cubin } in link.ask::<Vec<Module>>(Request::Modules)? {
            match cubin.and_then(|Bytes(cubin)| LoadedModule::new(number, cubin)) {
                Some(module) => self.0.insert(number, module),
                None => self.0.remove(&number),
            };
        }
        let modules = self.0.values_mut();
        let mut modules = Vec::from_iter(modules.filter(|module| module.names.contains(name)));
        narrow(&mut modules, |module| Some(module.number) == home.module);
        narrow(&mut modules, |module| {
            module.names.len() == home.kernels as usize
        });
        let kernels = modules.into_iter().map(|module| module.kernel(name));
        let mut kernels = (kernels.collect::<Result<Vec<_>, String>>())
            .map_err(|cause| Refusal::Final(format!("its cubin cannot be read: {cause}")))?;
        narrow(&mut kernels, |kernel| kernel.registers == home.registers);
        match &kernels[..] {
            [] => Err(Refusal::Final("the driver did not show its cubin".into())),
            [first, others @ ..] if others.iter().all(|other| other.identity == first.identity) => {
                Ok(first.clone())
            }
            several => Err(Refusal::Final(format!(
                "{} modules have a kernel of its name, and the driver does not tell which this is",
                several.len()
            ))),
        }
    }
}

/// Keeps those that pass, if any does.
fn narrow<T>(all: &mut Vec<T>, passes: impl Fn(&T) -> bool) {
    if all.iter().any(&passes) {
        all.retain(passes);
    }
}

impl LoadedModule {
    fn new(number: u32, cubin: Vec<u8>) -> Option<LoadedModule> {
        let names = Cubin::parse(&cubin).ok()?.kernel_names();
        Some(LoadedModule {
            number,
            names: names.into_iter().map(str::to_owned).collect(),
            cubin: cubin.into(),
            kernels: HashMap::new(),
        })
    }

    fn kernel(&mut self, name: &str) -> Result<Arc<KernelFacts>, String> {
        if let Some(known) = self.kernels.get(name) {
            return Ok(known.clone());
        }
        let cubin = Cubin::parse(&self.cubin).map_err(|error| error.to_string())?;
        let own = cubin.kernel(name).map_err(|error| error.to_string())?;
        let own = own.unwrap_or_default();
        let table = Table::for_target(cubin.target());
        let flow = (table.as_ref()).map(|table| Flow::new(table, own.code, &own.indirect_branches));
        let span = |parameter: &Param| Span {
            start: parameter.offset.into(),
            length: parameter.size.into(),
        };
        let used = variables::used_by(&cubin, &own)?;
        let kernel = Arc::new(KernelFacts {
            identity: Identity {
                name: name.to_owned(),
                code_sha256: sha256(own.code),
            },
            module: self.cubin.clone(),
            layout: own.params.iter().map(span).collect(),
            parameters_read: table.and_then(|table| parameters_read(&table, &own)),
            variables: used.variables,
            may_poll: flow.is_none_or(|flow| may_poll(own.code, &flow)),
            writes_surface: writes_surface(cubin.target(), own.code),
            side_effect: used.side_effect,
            registers: own.registers,
        });
        self.kernels.insert(name.into(), kernel.clone());
        Ok(kernel)
    }
}
