//! A second stream, whose kernels run beside those of the default one.

use std::ptr::{null, null_mut};

use cudarc::driver::sys;

use super::{Driver, Event, Function, Handle, Result, Shape};

pub struct SideStream(Handle);

impl Driver {
    pub fn side_stream(&self) -> Result<SideStream> {
        let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING);
        call!(self, cuStreamCreate(&mut stream, flags as u32)).map(|()| SideStream(stream))
    }

    pub fn close_stream(&self, stream: SideStream) -> Result<()> {
        call!(self, cuStreamDestroy_v2(stream.0))
    }

    /// Queues a kernel that starts when the default stream has come this far. The two events mark
    /// its start and its end.
    pub fn queue_aside(
        &self,
        stream: &SideStream,
        [start, end]: &[Event; 2],
        function: Function,
        shape: Shape,
        arguments: &[[u8; 8]],
    ) -> Result<()> {
        let pointers: Vec<*const u8> = arguments.iter().map(|bytes| bytes.as_ptr()).collect();
        let (blocks, threads) = (shape.grid[0], shape.block[0]);
        self.queue_event(start)?;
        call!(self, cuStreamWaitEvent(stream.0, start.0, 0))?;
        call!(
            self,
            cuLaunchKernel(
                function.0,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream.0,
                pointers.as_ptr(),
                null()
            )
        )?;
        call!(self, cuEventRecord(end.0, stream.0))
    }

    /// Has the default stream wait for an event.
    pub fn queue_wait_for(&self, event: &Event) -> Result<()> {
        call!(self, cuStreamWaitEvent(null_mut(), event.0, 0))
    }
}
