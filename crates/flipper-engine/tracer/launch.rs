//! A launch of one kernel, from the arguments of a call or from a node of a graph.

use std::ffi::{CStr, c_char};
use std::slice;

use crate::library::{Handle, Outcome};
use crate::wire::{self, Bytes, Call, Span};

const COOPERATIVE: u32 = 2;
const CLUSTER: u32 = 4;
const CARVEOUT: u32 = 14;
/// Those that a graph's node can have and that bear on how it runs. None starts with 0 or -1 if it is set.
const OF_NODES: [u32; 10] = [1, COOPERATIVE, CLUSTER, 5, 10, 11, CARVEOUT, 16, 17, 18];
/// The keys of a launch's `extra` list.
const END: usize = 0;
const BUFFER: usize = 1;
const BUFFER_SIZE: usize = 2;

/// The grid, the block and the dynamic shared memory, as every struct has them in a row.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Shape([u32; 3], [u32; 3], u32);

/// The arguments of `cuLaunchKernel`. Those of `cuLaunchCooperativeKernel` end before `extra`.
#[repr(C)]
struct Plain {
    function: Handle,
    shape: Shape,
    stream: Handle,
    parameters: usize,
    extra: usize,
}

/// The arguments of `cuLaunchKernelEx`.
#[repr(C)]
struct Extended {
    config: *const Config,
    function: Handle,
    parameters: usize,
    extra: usize,
}

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    shape: Shape,
    stream: Handle,
    attributes: *const Attribute,
    count: u32,
}

/// `CUlaunchAttribute`.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`.
#[derive(Default)]
#[repr(C)]
struct Node {
    function: Handle,
    shape: Shape,
    parameters: usize,
    extra: usize,
    kernel: Handle,
    context: Handle,
}

/// It is valid while the call that it came from lasts, or the graph.
pub struct Launch {
    /// A `CUfunction` or a `CUkernel`.
    pub handle: Handle,
    shape: Shape,
    attributes: Vec<Attribute>,
    /// The address of the list of the parameters' addresses, or else of the `extra` list.
    parameters: usize,
    extra: usize,
}

impl Attribute {
    fn describe(&self) -> wire::Attribute {
        let bytes = self.value.iter().flat_map(|word| word.to_le_bytes());
        wire::Attribute {
            id: self.id,
            value: Bytes(bytes.collect()),
        }
    }
}

impl Launch {
    /// # Safety
    /// `arguments` are those of `cuLaunchKernel`, or of `cuLaunchCooperativeKernel`.
    pub unsafe fn plain(arguments: *const usize, is_cooperative: bool) -> Launch {
        let plain = arguments.cast::<Plain>();
        let cooperative = Attribute {
            id: COOPERATIVE,
            padding: 0,
            value: [1; 16],
        };
        // SAFETY: the caller's.
        unsafe {
            Launch {
                handle: (*plain).function,
                shape: (*plain).shape,
                attributes: Vec::from_iter(is_cooperative.then_some(cooperative)),
                parameters: (*plain).parameters,
                extra: if is_cooperative { 0 } else { (*plain).extra },
            }
        }
    }

    /// # Safety
    /// `arguments` are those of `cuLaunchKernelEx`.
    pub unsafe fn extended(arguments: *const usize) -> Option<Launch> {
        // SAFETY: the caller's. A configuration has as many attributes as it says.
        unsafe {
            let extended = &*arguments.cast::<Extended>();
            let config = extended.config.as_ref()?;
            let attributes = (0..config.count as usize).map(|it| *config.attributes.add(it));
            Some(Launch {
                handle: extended.function,
                shape: config.shape,
                attributes: attributes.collect(),
                parameters: extended.parameters,
                extra: extended.extra,
            })
        }
    }

    pub fn of_node(node: Handle) -> Outcome<Launch> {
        let mut given = Node::default();
        call!(cuGraphKernelNodeGetParams_v2(node => Handle, &raw mut given => *mut Node))?;
        let attribute = |id: u32| {
            let mut own = Attribute {
                id,
                ..Attribute::default()
            };
            let asked = call!(cuGraphKernelNodeGetAttribute(node => Handle, id => u32, &raw mut own.value => *mut [u32; 16]));
            (asked.is_ok() && ![0, u32::MAX].contains(&own.value[0])).then_some(own)
        };
        Ok(Launch {
            handle: if given.function == 0 {
                given.kernel
            } else {
                given.function
            },
            shape: given.shape,
            attributes: OF_NODES.into_iter().filter_map(attribute).collect(),
            parameters: given.parameters,
            extra: given.extra,
        })
    }

    pub fn describe(&self) -> Outcome<Call> {
        let name = fetch!(usize, cuFuncGetName(self.handle => Handle))
            .or_else(|_| fetch!(usize, cuKernelGetName(self.handle => Handle)))?;
        let value = |id: u32| Some(self.attributes.iter().rfind(|it| it.id == id)?.value);
        let Shape(grid, block, shared_bytes) = self.shape;
        Ok(Call {
            // SAFETY: the driver has given a C string, which lives as long as the kernel.
            kernel: unsafe { CStr::from_ptr(name as *const c_char) }
                .to_string_lossy()
                .into(),
            handle: self.handle as u64,
            grid,
            block,
            shared_bytes,
            cluster: value(CLUSTER)
                .map(|it| [it[0], it[1], it[2]])
                .filter(|it| it[0] != 0),
            cooperative: value(COOPERATIVE).is_some_and(|it| it[0] != 0),
            carveout: value(CARVEOUT).map(|it| it[0]),
            attributes: self.attributes.iter().map(Attribute::describe).collect(),
        })
    }

    /// The function and its module in the current context, which loads them if they are not loaded.
    pub fn function(&self) -> Outcome<(Handle, Handle)> {
        let module = |function| {
            Ok((
                function,
                fetch!(Handle, cuFuncGetModule(function => Handle))?,
            ))
        };
        module(self.handle).or_else(|_: String| {
            module(fetch!(Handle, cuKernelGetFunction(self.handle => Handle))?)
        })
    }

    pub fn parameters(&self, layout: &[Span]) -> Outcome<Vec<Bytes>> {
        // SAFETY: the driver is about to read the same lists and bytes, as the layout is the kernel's.
        unsafe {
            let read = |at: usize, length: u64| {
                slice::from_raw_parts(at as *const u8, length as usize).to_vec()
            };
            let entry = |list: usize, index: usize| *(list as *const usize).add(index);
            if self.parameters != 0 || layout.is_empty() {
                let each = layout.iter().enumerate();
                return Ok(each
                    .map(|(index, it)| Bytes(read(entry(self.parameters, index), it.length)))
                    .collect());
            }
            let keys = (0..)
                .step_by(2)
                .take_while(|&it| self.extra != 0 && entry(self.extra, it) != END);
            let value = |key: usize| {
                let index = keys.clone().find(|&it| entry(self.extra, it) == key);
                index
                    .map(|it| entry(self.extra, it + 1))
                    .ok_or("the launch gives no parameters")
            };
            let mut all = read(value(BUFFER)?, entry(value(BUFFER_SIZE)?, 0) as u64);
            // A program may leave out the padding at the end.
            let end = layout
                .iter()
                .map(|it| it.start + it.length)
                .max()
                .unwrap_or(0);
            all.resize(end as usize, 0);
            Ok(layout
                .iter()
                .map(|it| Bytes(all[it.start as usize..][..it.length as usize].to_vec()))
                .collect())
        }
    }
}
