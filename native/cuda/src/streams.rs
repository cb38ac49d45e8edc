//! Streams, events, and the work that can be queued.

use std::cell::Cell;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUstream, CUstream_flags, CUstreamWaitValue_flags};
use rmm_core::backend::{EventHandle, EventOptions, StreamHandle, Streams};
use rmm_core::error::unless_exiting;
use rmm_core::{Error, Fault, Result};

use crate::CudaDevice;
use crate::driver::{CAPTURE_UNSUPPORTED, Driver, INVALID_CONTEXT, NOT_READY};

pub fn raw_stream(stream: StreamHandle) -> CUstream {
    (match stream {
        StreamHandle::Legacy => 1,
        StreamHandle::PerThread => 2,
        StreamHandle::Explicit(handle) => handle,
    }) as CUstream
}

fn raw_event(event: EventHandle) -> CUevent {
    event.0 as CUevent
}

/// The driver dereferences a stream handle unchecked, so one that is not even readable is caught here.
fn is_plausible_handle(handle: u64) -> bool {
    let Ok((_reader, writer)) = std::io::pipe() else { return true };
    // SAFETY: the kernel does the reading, and answers an unreadable address with an error.
    let readable = unsafe { libc::write(writer.as_raw_fd(), handle as *const libc::c_void, 8) } == 8;
    readable && handle.is_multiple_of(8)
}

impl CudaDevice {
    /// For a question about an explicit stream, which names its own context. Any current one will do, so that is not
    /// looked up first: C clients ask at every allocation.
    #[inline]
    pub(crate) fn call_on_stream<T>(&self, mut ask: impl FnMut(&Driver) -> Result<T>) -> Result<T> {
        match ask(&self.driver) {
            Err(Error::Device { fault: Fault::Code(INVALID_CONTEXT), .. }) => self.call(ask),
            outcome => outcome,
        }
    }
}

impl Streams for CudaDevice {
    fn create_stream(&self, non_blocking: bool) -> Result<u64> {
        let flags = if non_blocking { CUstream_flags::CU_STREAM_NON_BLOCKING as u32 } else { 0 };
        // SAFETY: the pointer is to a local.
        self.ask(null_mut(), |driver, stream| unsafe { driver.cuStreamCreate(stream, flags) })
            .map(|stream| stream as u64)
    }

    fn destroy_stream(&self, handle: u64) -> Result<()> {
        // SAFETY: the stream is live, and is not used again.
        unless_exiting(self.call(|driver| unsafe { driver.cuStreamDestroy_v2(handle as CUstream) }))
    }

    fn check_foreign_stream(&self, handle: u64) -> Result<()> {
        match is_plausible_handle(handle) {
            true => Ok(()),
            false => Err(Error::device(Fault::InvalidHandle, format!("{handle:#x} is not a CUDA stream"))),
        }
    }

    fn stream_serial(&self, handle: u64) -> Result<u64> {
        let mut serial = 0;
        // SAFETY: the pointer is to a local, and whoever lent the stream keeps it alive.
        self.call_on_stream(|driver| unsafe { driver.cuStreamGetId(handle as CUstream, &mut serial) })?;
        // A handle may go to a stream of another context, so it is the serial that is remembered.
        thread_local!(static CHECKED: [Cell<(usize, u64)>; 16] = const { [const { Cell::new((0, 0)) }; 16] });
        let (slot, stream) = (serial as usize % 16, (self.context, serial));
        if CHECKED.with(|checked| checked[slot].get()) != stream {
            self.require_own_stream(handle)?;
            CHECKED.with(|checked| checked[slot].set(stream));
        }
        Ok(serial)
    }

    fn synchronize_stream(&self, stream: StreamHandle) -> Result<()> {
        // SAFETY: the stream is live.
        self.call(|driver| unsafe { driver.cuStreamSynchronize(raw_stream(stream)) })
    }

    fn synchronize_device(&self) -> Result<()> {
        // SAFETY: takes no argument.
        unless_exiting(self.call(|driver| unsafe { driver.cuCtxSynchronize() }))
    }

    fn create_event(&self, options: EventOptions) -> Result<EventHandle> {
        let timing = if options.timing { 0 } else { CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 };
        let blocking = if options.blocking_sync { CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32 } else { 0 };
        // SAFETY: the pointer is to a local.
        self.ask(null_mut(), |driver, event| unsafe { driver.cuEventCreate(event, timing | blocking) })
            .map(|event| EventHandle(event as u64))
    }

    fn destroy_event(&self, event: EventHandle) -> Result<()> {
        // SAFETY: the event is live, and is not used again.
        unless_exiting(self.call(|driver| unsafe { driver.cuEventDestroy_v2(raw_event(event)) }))
    }

    fn record(&self, event: EventHandle, stream: StreamHandle) -> Result<()> {
        // SAFETY: both handles are live.
        self.call(|driver| unsafe { driver.cuEventRecord(raw_event(event), raw_stream(stream)) })
    }

    fn record_device(&self, event: EventHandle) -> Result<()> {
        if self.blocks_to_record_device() {
            // Afterwards nothing is pending, and the event, recorded or not, says so.
            return self.synchronize_device();
        }
        // SAFETY: both handles are live.
        match self.call(|driver| unsafe { driver.cuCtxRecordEvent(self.context(), raw_event(event)) }) {
            Err(Error::Device { fault: Fault::Code(CAPTURE_UNSUPPORTED), .. }) => Err(Error::capturing()),
            outcome => outcome,
        }
    }

    /// Before CUDA 12.5.
    fn blocks_to_record_device(&self) -> bool {
        self.driver.cuCtxRecordEvent.is_none()
    }

    fn wait(&self, stream: StreamHandle, event: EventHandle) -> Result<()> {
        // SAFETY: both handles are live.
        self.call(|driver| unsafe { driver.cuStreamWaitEvent(raw_stream(stream), raw_event(event), 0) })
    }

    fn is_complete(&self, event: EventHandle) -> Result<bool> {
        // SAFETY: the event is live.
        match self.call(|driver| unsafe { driver.cuEventQuery(raw_event(event)) }) {
            Err(Error::Device { fault: Fault::Code(NOT_READY), .. }) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn synchronize_event(&self, event: EventHandle) -> Result<()> {
        // SAFETY: the event is live.
        self.call(|driver| unsafe { driver.cuEventSynchronize(raw_event(event)) })
    }

    fn copy(&self, target: u64, source: u64, size: u64, stream: StreamHandle) -> Result<()> {
        // SAFETY: the stream is live. The driver checks device ranges, and pageable ones come from
        // open buffers or are vouched for by a caller who passes raw addresses.
        self.call(|driver| unsafe { driver.cuMemcpyAsync(target, source, size as usize, raw_stream(stream)) })
    }

    fn fill(&self, target: u64, value: u8, size: u64, stream: StreamHandle) -> Result<()> {
        // SAFETY: the stream is live, and the driver checks the range.
        self.call(|driver| unsafe {
            driver.cuMemsetD8Async(target, value, size as usize, raw_stream(stream))
        })
    }

    fn wait_for_flag(&self, flag: u64, stream: StreamHandle) -> Result<()> {
        let equal = CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_EQ as u32;
        // SAFETY: the stream is live, and only the device reads the address.
        self.call(|driver| unsafe { driver.cuStreamWaitValue32_v2(raw_stream(stream), flag, 1, equal) })
    }
}
