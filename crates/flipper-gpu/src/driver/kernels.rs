//! The calls that load, launch and time kernels.

use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::time::Instant;

use cudarc::driver::sys;

use super::{Driver, Handle, Result};

pub struct Module(Handle);
#[derive(Clone, Copy)]
pub struct Function(pub(super) Handle);
pub struct Event(pub(super) Handle);

/// The launch geometry of one kernel.
#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// `CUlaunchAttribute`, whose number may be newer than cudarc's closed list.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Attribute {
    id: u32,
    padding: u32,
    value: [u8; 64],
}

impl Attribute {
    /// The launch may start before the last kernel's writes have landed. Its kernel must wait for
    /// them with `griddepcontrol.wait`.
    pub const DEPENDENT: Attribute = Attribute::switch(6);
    /// All its blocks run at once, or the driver refuses it.
    pub const COOPERATIVE: Attribute = Attribute::switch(2);
    /// The number of the one that gives the size of a cluster.
    pub const CLUSTER: u32 = 4;

    const fn switch(id: u32) -> Attribute {
        let mut value = [0; 64];
        value[0] = 1;
        Attribute {
            id,
            padding: 0,
            value,
        }
    }

    pub fn new(id: u32, given: &[u8]) -> Attribute {
        let value = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
        Attribute {
            id,
            padding: 0,
            value,
        }
    }
}

impl Driver {
    /// Loads a cubin whose bounds the caller has checked, and which starts an allocation: the
    /// driver reads the ELF in place.
    pub fn load(&self, image: &[u8]) -> Result<Module> {
        let mut module = null_mut();
        call!(self, cuModuleLoadData(&mut module, image.as_ptr())).map(|()| Module(module))
    }

    pub fn unload(&self, module: Module) -> Result<()> {
        call!(self, cuModuleUnload(module.0))
    }

    pub fn function(&self, module: &Module, name: &str) -> Result<Function> {
        let (mut function, name) = (null_mut(), CString::new(name).unwrap_or_default());
        call!(
            self,
            cuModuleGetFunction(&mut function, module.0, name.as_ptr())
        )?;
        Ok(Function(function))
    }

    /// The address of a module's variable.
    pub fn variable(&self, module: &Module, name: &str) -> Result<u64> {
        let (mut address, name) = (0, CString::new(name).unwrap_or_default());
        call!(
            self,
            cuModuleGetGlobal_v2(&mut address, null_mut(), module.0, name.as_ptr())
        )?;
        Ok(address)
    }

    pub fn allow_any_cluster(&self, function: Function) -> Result<()> {
        let key = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
        call!(self, cuFuncSetAttribute(function.0, key as i32, 1))
    }

    pub fn require_cluster(&self, function: Function, [x, y, z]: [u32; 3]) -> Result<()> {
        use sys::CUfunction_attribute::*;
        [
            (CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, x),
            (CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, y),
            (CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, z),
        ]
        .into_iter()
        .try_for_each(|(key, value)| {
            call!(
                self,
                cuFuncSetAttribute(function.0, key as i32, value as i32)
            )
        })
    }

    pub fn registers(&self, function: Function) -> Result<u32> {
        self.function_attribute(
            function,
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NUM_REGS,
        )
    }

    pub fn static_shared_bytes(&self, function: Function) -> Result<u32> {
        self.function_attribute(
            function,
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
        )
    }

    pub fn local_bytes(&self, function: Function) -> Result<u32> {
        self.function_attribute(
            function,
            sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
        )
    }

    fn function_attribute(
        &self,
        function: Function,
        key: sys::CUfunction_attribute,
    ) -> Result<u32> {
        let mut value = 0;
        call!(self, cuFuncGetAttribute(&mut value, key as i32, function.0)).map(|()| value as u32)
    }

    pub fn allow_shared(&self, function: Function, bytes: u32) -> Result<()> {
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        call!(
            self,
            cuFuncSetAttribute(function.0, attribute as i32, bytes as i32)
        )
    }

    pub fn prefer_carveout(&self, function: Function, percent: u32) -> Result<()> {
        let key = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
        call!(
            self,
            cuFuncSetAttribute(function.0, key as i32, percent as i32)
        )
    }

    /// Queues a launch. `arguments` must have the number and sizes that the kernel declares.
    pub fn queue_launch(
        &self,
        function: Function,
        shape: Shape,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        let pointers: Vec<*const u8> = arguments.iter().map(|a| a.as_ref().as_ptr()).collect();
        let Shape {
            grid: [x, y, z],
            block: [i, j, k],
            shared_bytes,
        } = shape;
        call!(
            self,
            cuLaunchKernel(
                function.0,
                x,
                y,
                z,
                i,
                j,
                k,
                shared_bytes,
                null_mut(),
                pointers.as_ptr(),
                null()
            )
        )?;
        self.last_launch.set(Instant::now());
        Ok(())
    }

    pub fn queue_launch_as(
        &self,
        attributes: &[Attribute],
        function: Function,
        shape: Shape,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        let pointers: Vec<*const u8> = arguments.iter().map(|a| a.as_ref().as_ptr()).collect();
        let config = sys::CUlaunchConfig {
            gridDimX: shape.grid[0],
            gridDimY: shape.grid[1],
            gridDimZ: shape.grid[2],
            blockDimX: shape.block[0],
            blockDimY: shape.block[1],
            blockDimZ: shape.block[2],
            sharedMemBytes: shape.shared_bytes,
            hStream: null_mut(),
            attrs: attributes.as_ptr().cast_mut().cast(),
            numAttrs: attributes.len() as u32,
        };
        call!(
            self,
            cuLaunchKernelEx(&config, function.0, pointers.as_ptr(), null())
        )?;
        if attributes
            .iter()
            .all(|attribute| attribute.id != Attribute::DEPENDENT.id)
        {
            self.last_launch.set(Instant::now());
        }
        Ok(())
    }

    pub fn event(&self) -> Result<Event> {
        let mut event = null_mut();
        call!(self, cuEventCreate(&mut event, 0)).map(|()| Event(event))
    }

    pub fn queue_event(&self, event: &Event) -> Result<()> {
        call!(self, cuEventRecord(event.0, null_mut()))
    }

    pub fn nanoseconds(&self, [start, end]: &[Event; 2]) -> Result<f64> {
        let mut milliseconds = 0.0;
        call!(self, cuEventElapsedTime(&mut milliseconds, start.0, end.0))?;
        Ok((f64::from(milliseconds) * 1e6).round())
    }
}
