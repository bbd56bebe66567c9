//! An experiment with its cubin: a kernel that can be launched.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_code::clock;
use flipper_cubin::{Kernel, Param};
use flipper_gpu::{Inputs, Job, TimeSource};
use flipper_model::Meaning;
use flipper_sass::{Chip, Flow, Offset, Opcode, Table, Word};

use super::{
    Binary, Experiment, Filling, Global, PlannedArgument, Route, Settings, Site, Unordered, job,
};
use crate::buffer::{Difference, Fill};
use crate::spec::{self, ArgumentPlace, Data, Spec};

const REGISTERS_PER_BLOCK: u32 = 64 << 10;
const MAX_REGISTERS: u32 = 255;

pub struct Subject {
    pub spec: Spec,
    pub binary: Arc<Binary>,
    pub seed: u64,
    /// What the model supposes the barrier classes to mean.
    pub meaning: Option<Meaning>,
    pub route: Option<Route>,
    pub table: Table,
    pub flow: Flow,
    /// For each BSSY and BREAK, the BSYNCs of its region.
    pub joins: BTreeMap<Offset, Vec<Offset>>,
    pub job: Job,
    pub globals: Vec<Global>,
    /// Where the kernel's code lies in the cubin.
    pub code_range: Range<usize>,
    pub registers: u32,
    pub params: Vec<Param>,
    pub param_bytes: usize,
    pub indirect_branches: Vec<(Offset, Vec<Offset>)>,
    pub(super) keeps_data: bool,
    /// The addresses of all the run's recorded launches.
    pub(super) neighbours: Arc<[Range<u64>]>,
    /// The size of a cluster, whether the kernel fixes it or the experiment.
    cluster: Option<[u32; 3]>,
    /// The words that the loader writes into.
    relocated: BTreeSet<Offset>,
    /// The instructions between the kernel's clock reads, when it keeps its own time.
    window: Option<BTreeSet<Offset>>,
}

impl Subject {
    pub fn new(
        mut spec: Spec,
        binary: Arc<Binary>,
        settings: &Settings,
        multiprocessors: u32,
    ) -> Result<Subject> {
        let seed = settings.seed.unwrap_or(spec.measure.seed);
        let grid = spec.kernel.grid_on(multiprocessors);
        let (cubin, kernel) = binary.parse(&binary.bytes)?;
        // Older code cannot be patched, but an original can still be launched and timed.
        let unpatched = spec
            .mutations
            .iter()
            .all(|mutation| !mutation.arch.includes(cubin.target()));
        let opaque = || unpatched.then(|| Table::opaque(cubin.target()));
        let table = Table::for_target(cubin.target())
            .or_else(opaque)
            .ok_or_else(|| {
                let message = format!(
                    "flipper patches code for sm_75 to sm_121, and this is for {}",
                    cubin.target()
                );
                spec.source.error(&spec.kernel.spans.code, message)
            })?;
        // A tile kernel is launched with a block of 1, and its compiler has chosen the threads.
        let tile_block = kernel
            .required_block
            .filter(|_| spec.kernel.block == [1; 3]);
        spec.kernel.block = tile_block.unwrap_or(spec.kernel.block);
        check_shape(&spec, grid, &kernel, cubin.target().sm)?;
        check_arguments(&spec, &kernel)?;
        if cubin.is_relocatable() {
            log::warn!(
                "{}: the code is relocatable, and linking can undo a patch",
                binary.origin
            );
        }
        if !table.is_validated() && !unpatched {
            log::warn!(
                "{} is read by its family's tables, which are not validated for it",
                table.target()
            );
        }
        let flow = Flow::new(&table, kernel.code, &kernel.indirect_branches);
        let globals = Global::all(&cubin, &kernel)
            .map_err(|cause| Error::failed(cause).within(&binary.origin))?;
        let mut job = job::build(&spec, &binary, &globals, grid, seed)?;
        job::drop_patterns(&mut spec);
        job.is_tile = tile_block.is_some();
        // The driver refuses to be told a size that the kernel fixes.
        job.cluster = job.cluster.filter(|_| kernel.cluster.is_none());
        let window =
            (job.clock != TimeSource::Events).then(|| flow.between(&clock::reads(kernel.code)));
        let relocated = kernel.relocations.iter();
        let relocated =
            relocated.map(|place| Offset::of_index(place.offset as usize / Word::BYTES));
        Ok(Subject {
            seed,
            meaning: settings.meaning,
            route: settings.route,
            keeps_data: settings.keeps_data,
            neighbours: Arc::default(),
            table,
            joins: joins(&flow),
            flow,
            job,
            globals,
            code_range: kernel.file_offset..kernel.file_offset + kernel.code.len(),
            registers: kernel.registers,
            param_bytes: kernel.param_bytes as usize,
            cluster: spec.kernel.cluster.or(kernel.cluster),
            relocated: relocated.collect(),
            params: kernel.params,
            indirect_branches: kernel.indirect_branches,
            window,
            spec,
            binary,
        })
    }

    /// The original's code.
    pub fn original(&self) -> &[u8] {
        &self.binary.bytes[self.code_range.clone()]
    }

    /// The argument behind each of the job's buffers.
    pub fn buffers(&self) -> impl Iterator<Item = &spec::Argument> {
        let arguments = self.spec.kernel.arguments.iter();
        arguments.filter(|argument| job::has_buffer(argument))
    }

    pub fn is_timed(&self, offset: Offset) -> bool {
        self.window
            .as_ref()
            .is_none_or(|window| window.contains(&offset))
    }

    /// One of the kernel's instructions, before and after a change.
    pub fn site(&self, offset: Offset, words: [Word; 2]) -> Site {
        Site {
            source: self.binary.lines.at(offset),
            ..Site::new(&self.table, offset, words, self.is_timed(offset))
        }
    }

    /// The cubin with these sites patched.
    pub fn patched(&self, sites: &[Site]) -> Vec<u8> {
        self.with_words(sites.iter().map(|site| (Offset(site.offset), site.after)))
    }

    /// The cubin with these words in the kernel.
    pub fn with_words(&self, words: impl IntoIterator<Item = (Offset, Word)>) -> Vec<u8> {
        let mut image = self.binary.bytes.clone();
        for (offset, word) in words {
            image[self.code_range.start + offset.0 as usize..][..Word::BYTES]
                .copy_from_slice(&word.to_bytes());
        }
        image
    }

    /// The cubin, with at least so many registers for each thread.
    pub fn with_registers(&self, count: u32) -> Cow<'_, [u8]> {
        let mut image = Cow::from(&self.binary.bytes[..]);
        // It parsed when the subject was made.
        if count > self.registers
            && let Ok((_, kernel)) = self.binary.parse(&self.binary.bytes)
        {
            kernel.set_registers(image.to_mut(), count);
        }
        image
    }

    /// Whether a block still fits a multiprocessor if each thread has so many registers.
    pub fn can_have_registers(&self, count: u32) -> bool {
        count <= MAX_REGISTERS && self.job.block.iter().product::<u32>() <= most_threads(count)
    }

    /// Other contents for the buffers that are filled at random, in so many sets. None if there are none.
    pub fn fresh_inputs(&self, sets: u64) -> Vec<Inputs> {
        let set = |number: u64| -> Inputs {
            let refill = |(index, argument): (usize, &spec::Argument)| match (
                argument.place,
                &argument.data,
            ) {
                (
                    ArgumentPlace::Parameter { .. },
                    Data::Buffer {
                        len,
                        fill: fill @ Fill::Random(_),
                    },
                ) => {
                    let name = format!("{} {number}", argument.name);
                    Some((index, fill.bytes(argument.element, *len, self.seed, &name)))
                }
                _ => None,
            };
            self.buffers().enumerate().filter_map(refill).collect()
        };
        (1..=sets)
            .map(set)
            .filter(|inputs| !inputs.is_empty())
            .collect()
    }

    /// Whether the loader writes into this word.
    pub fn is_relocated(&self, offset: Offset) -> bool {
        self.relocated.contains(&offset)
    }

    /// How the outputs and masks of one launch differ from another's.
    pub fn differences(
        &self,
        original: &[impl AsRef<[u8]>],
        found: &[impl AsRef<[u8]>],
    ) -> Vec<Difference> {
        let buffers = self.buffers().zip(original.iter().zip(found));
        let unordered = self.spec.compare.iter();
        buffers
            .filter(|(argument, _)| argument.is_compared() && !self.is_unordered(&argument.name))
            .filter_map(|(argument, (original, found))| {
                argument.difference([original.as_ref(), found.as_ref()])
            })
            .chain(
                unordered.filter_map(|compare| self.unordered_difference(compare, original, found)),
            )
            .map(|difference| self.as_told(difference))
            .collect()
    }

    pub fn describe(&self) -> Experiment {
        let Spec {
            source,
            name,
            kernel,
            measure,
            ..
        } = &self.spec;
        let arguments = kernel.arguments.iter().map(|argument| {
            let buffer = self
                .job
                .buffers
                .iter()
                .find(|buffer| buffer.name == argument.name);
            let (bytes, len) = match &argument.data {
                Data::Scalar(bytes) => (&bytes[..], None),
                Data::Buffer { len, .. } => {
                    (buffer.map_or(&[][..], |buffer| &buffer.initial), Some(*len))
                }
            };
            PlannedArgument {
                name: argument.name.clone(),
                element: argument.element,
                len,
                observe: argument.observe,
                tolerance: argument.tolerance,
                filling: Filling::of(argument),
                // A hash of a short parameter would give its value away.
                sha256: match self.recording().is_some() && !self.keeps_data {
                    true => String::new(),
                    false => sha256(bytes),
                },
            }
        });
        Experiment {
            name: name.clone(),
            file: source.name.clone(),
            text: Some(source.text.clone()),
            case: self.spec.case.clone(),
            cubin: self.binary.origin.clone(),
            sha256: self.binary.sha256.clone(),
            target: self.table.target().to_string(),
            compiler: self.binary.compiler.clone(),
            cluster: self.cluster,
            kernel: self.job.kernel.clone(),
            grid: self.job.grid,
            block: kernel.block,
            shared_bytes: kernel.shared_bytes,
            arguments: arguments.collect(),
            unordered: self.spec.compare.iter().map(Unordered::of).collect(),
            margin: measure.margin,
            fit: None,
            seed: self.seed,
            wrong_one_in: measure.wrong_one_in,
            timeout_seconds: measure.timeout.as_secs_f64(),
            untimed: !measure.timed,
            recorded: self.describe_recording(),
        }
    }
}

fn joins(flow: &Flow) -> BTreeMap<Offset, Vec<Offset>> {
    let is_join = |at: &Offset| {
        flow.control_of(*at)
            .is_some_and(|control| control.opcode() == Opcode::Bsync)
    };
    let mut all = BTreeMap::new();
    for region in flow.regions() {
        let (joins, others): (Vec<_>, Vec<_>) = region.members.into_iter().partition(is_join);
        all.extend(others.into_iter().map(|member| (member, joins.clone())));
    }
    all
}

fn check_arguments(spec: &Spec, kernel: &Kernel<'_>) -> Result<()> {
    let (name, given) = (kernel.name, &spec.kernel.parameters);
    if given.len() != kernel.params.len() {
        let sizes: Vec<String> = kernel
            .params
            .iter()
            .map(|param| param.size.to_string())
            .collect();
        let sizes = if sizes.is_empty() {
            String::new()
        } else {
            format!(" (of {} bytes)", sizes.join(", "))
        };
        let message = format!(
            "`{name}` takes {} arguments{sizes}, but {} are given",
            kernel.params.len(),
            given.len()
        );
        return Err(spec.source.error(&spec.kernel.spans.arguments, message));
    }
    for (argument, param) in given.iter().zip(&kernel.params) {
        let (size, what) = (argument.size, &argument.what);
        if size != param.size as usize {
            let message = format!(
                "argument `{}` of `{name}` takes {} bytes, but {what} has {size}",
                argument.name, param.size
            );
            return Err(spec.source.error(&argument.span, message));
        }
    }
    Ok(())
}

/// The largest block whose threads can have so many registers. Each quarter of a multiprocessor gives
/// its own out to whole warps, eight a thread at a time, and must have room for a quarter of the warps.
fn most_threads(registers: u32) -> u32 {
    let per_warp = 32 * registers.clamp(1, 256).next_multiple_of(8);
    REGISTERS_PER_BLOCK / 4 / per_warp * 4 * 32
}

fn check_shape(spec: &Spec, grid: [u32; 3], kernel: &Kernel<'_>, sm: u16) -> Result<()> {
    let spec::Kernel {
        name,
        block,
        cluster,
        spans,
        ..
    } = &spec.kernel;
    let threads = |block: &[u32; 3]| {
        block
            .iter()
            .fold(1u32, |all, &size| all.saturating_mul(size))
    };
    let most = kernel
        .max_block
        .as_ref()
        .map_or(u32::MAX, threads)
        .min(most_threads(kernel.registers));
    let (span, message) = match (kernel.required_block, kernel.cluster.or(*cluster)) {
        (Some(required), _) if required != *block => (
            &spans.block,
            format!("`{name}` must be launched with block = {required:?}"),
        ),
        _ if threads(block) > most => (
            &spans.block,
            format!("`{name}` allows at most {most} threads in a block"),
        ),
        _ if cluster.is_some() && !Chip::of(sm).has_clusters => (
            &spans.cluster,
            format!(
                "clusters came with {}, and this code is for sm_{sm}",
                Chip::first_with(|chip| chip.has_clusters)
            ),
        ),
        (_, Some(fixed)) if cluster.is_some_and(|given| given != fixed) => (
            &spans.cluster,
            format!("`{name}` was compiled for clusters of {fixed:?} blocks"),
        ),
        (_, Some(cluster)) if (0..3).any(|axis| !grid[axis].is_multiple_of(cluster[axis])) => (
            &spans.grid,
            format!(
                "`{name}` runs in clusters of {cluster:?} blocks, so the grid must be a multiple of that"
            ),
        ),
        (_, None) if kernel.explicit_cluster => (
            &spans.name,
            format!("`{name}` needs a cluster size; give `cluster`"),
        ),
        _ => return Ok(()),
    };
    Err(spec.source.error(span, message))
}

#[cfg(test)]
mod tests {
    use super::most_threads;

    /// As `cudaOccMaxBlocksPerSMRegsLimit` of `cuda_occupancy.h` has it.
    #[test]
    fn registers_are_shared_out_among_four_warps_at_a_time() {
        let most_registers = |threads| (1..=255).rfind(|&count| most_threads(count) >= threads);
        let limits = [256, 288, 384, 416, 1024].map(most_registers);
        assert_eq!(limits, [255, 168, 168, 128, 64].map(Some));
    }
}
