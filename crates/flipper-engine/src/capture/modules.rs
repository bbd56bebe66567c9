//! The modules that one process has loaded, and which of them a kernel is from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::wire::{Home, Module, Request, Span};
use flipper_base::file::sha256;
use flipper_code::memory::may_poll;
use flipper_cubin::Cubin;
use flipper_sass::{Flow, Table};

use super::choice::Identity;
use super::link::{Asked, Link, Refusal};
use super::variables;

/// What it takes to record a launch of one kernel.
pub struct Kernel {
    pub identity: Identity,
    pub module: Arc<Vec<u8>>,
    /// Where each parameter lies among them all.
    pub layout: Vec<Span>,
    /// Each variable that it can reach, and whether it is constant.
    pub variables: Vec<(String, bool)>,
    /// Whether it has a loop that could wait for another's write.
    pub may_poll: bool,
    registers: u32,
}

struct Loaded {
    cubin: Arc<Vec<u8>>,
    names: HashSet<String>,
    kernels: HashMap<String, Arc<Kernel>>,
}

#[derive(Default)]
pub struct Modules(BTreeMap<u32, Loaded>);

impl Modules {
    /// The kernel of a step, and the share of shared memory that it prefers.
    pub fn find(
        &mut self,
        link: &mut Link,
        step: u32,
        name: &str,
    ) -> Asked<(Arc<Kernel>, Option<u32>)> {
        let home: Home = link.ask(Request::Home { step })?;
        for Module { number, cubin } in link.ask::<Vec<Module>>(Request::Modules)? {
            self.0.remove(&number);
            self.0
                .extend(cubin.and_then(|it| Some((number, Loaded::new(it.0)?))));
        }
        let holders = self.0.iter_mut().filter(|(_, it)| it.names.contains(name));
        let mut holders = Vec::from_iter(holders);
        narrow(&mut holders, |(number, _)| Some(**number) == home.module);
        narrow(&mut holders, |(_, it)| {
            it.names.len() == home.kernels as usize
        });
        let kernels = holders.into_iter().map(|(_, it)| it.kernel(name));
        let kernels: Result<Vec<_>, String> = kernels.collect();
        let mut kernels =
            kernels.map_err(|it| Refusal::Final(format!("its cubin cannot be read: {it}")))?;
        narrow(&mut kernels, |it| it.registers == home.registers);
        let count = kernels.len();
        match kernels.pop() {
            Some(last) if kernels.iter().all(|it| it.identity == last.identity) => {
                Ok((last, home.carveout))
            }
            Some(_) => Err(Refusal::Final(format!(
                "{count} modules have a kernel of its name, and the driver does not tell which this is"
            ))),
            None => Err(Refusal::Final("the driver did not show its cubin".into())),
        }
    }
}

/// Keeps those that pass, if any does.
fn narrow<T>(all: &mut Vec<T>, passes: impl Fn(&T) -> bool) {
    if all.iter().any(&passes) {
        all.retain(passes);
    }
}

impl Loaded {
    fn new(cubin: Vec<u8>) -> Option<Loaded> {
        let names = Cubin::parse(&cubin).ok()?.kernel_names();
        Some(Loaded {
            names: names.into_iter().map(str::to_owned).collect(),
            cubin: cubin.into(),
            kernels: HashMap::new(),
        })
    }

    fn kernel(&mut self, name: &str) -> Result<Arc<Kernel>, String> {
        if let Some(known) = self.kernels.get(name) {
            return Ok(known.clone());
        }
        let cubin = Cubin::parse(&self.cubin).map_err(|it| it.to_string())?;
        let own = cubin
            .kernel(name)
            .map_err(|it| it.to_string())?
            .unwrap_or_default();
        let flow = Table::for_target(cubin.target())
            .map(|it| Flow::new(&it, own.code, &own.indirect_branches));
        let span = |it: &flipper_cubin::Param| Span {
            start: it.offset.into(),
            length: it.size.into(),
        };
        let kernel = Arc::new(Kernel {
            identity: Identity {
                name: name.to_owned(),
                code_sha256: sha256(own.code),
            },
            module: self.cubin.clone(),
            layout: own.params.iter().map(span).collect(),
            variables: variables::reachable(&cubin, &own)?,
            may_poll: flow.is_none_or(|flow| may_poll(own.code, &flow)),
            registers: own.registers,
        });
        self.kernels.insert(name.into(), kernel.clone());
        Ok(kernel)
    }
}
