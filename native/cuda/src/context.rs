//! Our calls run in the device's primary context, whichever one the calling thread has.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUdevice, CUstream, CUstreamCaptureMode};
use rmm_core::{Error, Fault, Result};

use crate::CudaDevice;
use crate::driver::{CONTEXT_IS_DESTROYED, Driver};

impl Driver {
    pub(crate) fn current_context(&self) -> Result<CUcontext> {
        let mut context = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { self.cuCtxGetCurrent(&mut context) }.map(|()| context)
    }

    /// The thread has a context.
    pub(crate) fn current_device(&self) -> Result<CUdevice> {
        let mut device = 0;
        // SAFETY: the pointer is to a local.
        unsafe { self.cuCtxGetDevice(&mut device) }.map(|()| device)
    }

    /// Unlike its handle, this changes when a primary context is reset. It is 0 before CUDA 12.
    pub(crate) fn context_id(&self, context: CUcontext) -> Result<u64> {
        let mut id = 0;
        if self.cuCtxGetId.is_some() {
            // SAFETY: the pointer is to a local, and a primary context's handle stays valid.
            unsafe { self.cuCtxGetId(context, &mut id) }?;
        }
        Ok(id)
    }

    pub(crate) fn has_primary(&self, device: CUdevice) -> Result<bool> {
        let (mut flags, mut is_active) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { self.cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active) }
            .map(|()| is_active != 0)
    }

    /// While any thread captures a graph, the driver by default takes a query, a wait or an allocation for a mistake,
    /// and breaks the capture. Ours have no part in the graph.
    fn outside_captures<T>(&self, calls: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
        // SAFETY: the pointer is to a local.
        unsafe { self.cuThreadExchangeStreamCaptureMode(&mut mode) }?;
        let outcome = calls(self);
        // SAFETY: the same. A failure here must not hide the outcome, which may own memory.
        let _ = unsafe { self.cuThreadExchangeStreamCaptureMode(&mut mode) };
        outcome
    }

    /// It asks without creating a primary context where there is none.
    fn is_primary(&self, context: CUcontext, device: CUdevice) -> Result<bool> {
        let mut primary = null_mut();
        if self.has_primary(device)? {
            // SAFETY: the pointer is to a local, and the release undoes the retain.
            unsafe {
                self.cuDevicePrimaryCtxRetain(&mut primary, device)?;
                self.cuDevicePrimaryCtxRelease_v2(device)?;
            }
        }
        Ok(primary == context)
    }
}

impl CudaDevice {
    pub(crate) fn context(&self) -> CUcontext {
        self.context as CUcontext
    }

    pub(crate) fn make_current(&self) -> Result<()> {
        // SAFETY: the context is retained for the life of the process.
        unsafe { self.driver.cuCtxSetCurrent(self.context()) }
    }

    /// Runs driver calls in this device's context, and gives the thread its own back.
    pub(crate) fn call<T>(&self, calls: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        self.require_no_reset()?;
        self.in_context(|driver| driver.outside_captures(calls))
    }

    /// The part of [`Self::call`] that a question about a default stream needs.
    #[inline]
    pub(crate) fn in_context<T>(&self, calls: impl FnOnce(&Driver) -> Result<T>) -> Result<T> {
        let previous = self.driver.current_context()?;
        if previous == self.context() {
            return calls(&self.driver);
        }
        self.make_current()?;
        let outcome = calls(&self.driver);
        // A thread without a context counts as being on device 0, so there it may keep this one.
        if !previous.is_null() || self.device != 0 {
            // SAFETY: the context was current on this thread a moment ago. A failure here must not
            // hide the outcome, which may own memory.
            let _ = unsafe { self.driver.cuCtxSetCurrent(previous) };
        }
        outcome
    }

    /// [`Self::call`] for one that writes its answer to a place, which starts as given.
    pub(crate) fn ask<T>(&self, mut place: T, call: impl FnOnce(&Driver, &mut T) -> Result<()>) -> Result<T> {
        self.call(|driver| call(driver, &mut place)).map(|()| place)
    }

    /// Whether the thread has made a context of its own, on any device.
    pub(crate) fn is_thread_taken(&self) -> Result<bool> {
        let current = self.driver.current_context()?;
        if current.is_null() || current == self.context() {
            return Ok(false);
        }
        let is_own = |device| self.driver.is_primary(current, device).map(|is_primary| !is_primary);
        Ok(self.is_other_context(current) || self.driver.current_device().map_or(Ok(false), is_own)?)
    }

    /// Whether `current`, which is the calling thread's, is a second context on this device.
    pub(crate) fn is_other_context(&self, current: CUcontext) -> bool {
        // A thread may be left with a context that has been destroyed, and that has no device.
        !current.is_null()
            && current != self.context()
            && self.driver.current_device().is_ok_and(|device| device == self.device)
    }

    /// Our events can be recorded only on streams of the primary context and of its green contexts.
    pub(crate) fn require_own_stream(&self, handle: u64) -> Result<()> {
        let (stream, mut context, mut green) = (handle as CUstream, null_mut(), null_mut());
        // SAFETY: the pointers are to locals, and whoever lent the stream keeps it alive. A green context's is
        // current only for the question about its device.
        let is_ours = self.call(|driver| unsafe {
            driver.cuStreamGetCtx(stream, &mut context)?;
            if context == self.context() || driver.cuStreamGetGreenCtx.is_none() {
                return Ok(context == self.context());
            }
            driver.cuStreamGetGreenCtx(stream, &mut green)?;
            if green.is_null() {
                return Ok(false);
            }
            driver.cuCtxSetCurrent(context)?;
            let device = driver.current_device();
            self.make_current().and(device).map(|device| device == self.device)
        })?;
        is_ours.then_some(()).ok_or_else(|| {
            let device = self.device;
            Error::device(
                Fault::InvalidHandle,
                format!(
                    "stream {handle:#x} is not of the primary context of device {device}, so memory cannot be ordered \
                     on it; make it on that device, and use cuDevicePrimaryCtxRetain in place of cuCtxCreate"
                ),
            )
        })
    }

    /// A reset destroys our events and streams, and the driver would dereference their handles unchecked.
    #[inline]
    pub(crate) fn require_no_reset(&self) -> Result<()> {
        match self.driver.context_id(self.context()) {
            Ok(id) if id == self.context_id => Ok(()),
            Ok(_) | Err(Error::Device { fault: Fault::Code(CONTEXT_IS_DESTROYED), .. }) => {
                Err(Error::device(
                    Fault::Fatal(CONTEXT_IS_DESTROYED),
                    format!(
                        "the context of device {} has been reset, as by cudaDeviceReset or numba.cuda.close(); rmm-rs \
                     cannot use that device again in this process",
                        self.device
                    ),
                ))
            }
            Err(error) => Err(error),
        }
    }
}
