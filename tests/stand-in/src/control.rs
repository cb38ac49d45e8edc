//! The page that a test shares with the driver: the file that `STAND_IN_CONTROL` names.

use std::fs::File;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32};

use memmap2::MmapMut;

use crate::codes::{Code, Outcome};

/// Keep in step with `StandIn.java`.
#[derive(Clone, Copy)]
pub enum Held {
    Allocations,
    Chunks,
    Mappings,
    Reservations,
    Pools,
    Registrations,
    Streams,
    RdmaChunks,
}

/// Keep in step with `StandIn.java`.
#[derive(Clone, Copy)]
pub enum Feature {
    VirtualMemory,
    MemoryPools,
    FabricHandles,
    Rdma,
    ManagedMemory,
    ConcurrentManagedAccess,
    /// Without this, chunks can be made for RDMA but not used, as under WSL2.
    AccessToRdmaChunks,
    /// Without this, the GPU is integrated.
    OwnMemory,
    /// Without this, the device is a MIG instance.
    WholeGpu,
    /// Without this, there is a second device.
    SoleGpu,
    /// Without this, the second device can be used too.
    RivalOnSecondGpu,
    /// Without this, the GPU has an engine for decompression, as Blackwell does.
    PlainCopyEngines,
}

/// Padded with zeros.
#[repr(C)]
struct Name([AtomicU8; 64]);

impl Name {
    fn is(&self, name: &str) -> bool {
        self.0.iter().map(|byte| byte.load(SeqCst)).take_while(|&byte| byte != 0).eq(name.bytes())
    }

    fn set(&self, name: &str) {
        let padded = name.bytes().chain(std::iter::repeat(0));
        self.0.iter().zip(padded).for_each(|(slot, byte)| slot.store(byte, SeqCst));
    }
}

/// Keep in step with `StandIn.java`. All zeros is a complete device that refuses nothing.
#[repr(C)]
pub struct Control {
    /// The only entry point that counts down, or empty for all.
    target: Name,
    /// The first call that was refused.
    refused: Name,
    /// The call that takes this from 1 to 0 is refused.
    countdown: AtomicU32,
    code: AtomicU32,
    /// Whether every call after the refused one fails too.
    sticky: AtomicU32,
    /// One bit for each [`Feature`].
    lacking: AtomicU32,
    held: [AtomicU32; 8],
    has_context: AtomicU32,
    /// How many chunks and pools have been made for decompression.
    decompressible: AtomicU32,
}

pub static CONTROL: LazyLock<&Control> = LazyLock::new(|| {
    let page = match std::env::var_os("STAND_IN_CONTROL") {
        // SAFETY: both sides treat the file as volatile words, and neither shortens it.
        Some(path) => File::options()
            .read(true)
            .write(true)
            .open(path)
            .and_then(|file| unsafe { MmapMut::map_mut(&file) }),
        None => MmapMut::map_anon(size_of::<Control>()),
    };
    let page = Box::leak(Box::new(page.expect("STAND_IN_CONTROL names a file that can be mapped")));
    assert!(page.len() >= size_of::<Control>(), "the control file is too short");
    // SAFETY: the page is aligned, long enough and never unmapped, and any bits are valid atomics.
    unsafe { &*page.as_mut_ptr().cast::<Control>() }
});

impl Control {
    /// Fails if this is a call that the test wants refused.
    pub fn admit(&self, call: &str) -> Outcome {
        if self.sticky.load(SeqCst) == 0 || self.refused.is("") {
            let counts = self.target.is("") || self.target.is(call);
            if !counts || self.countdown.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) != Ok(1) {
                return Ok(());
            }
            self.refused.set(call);
        }
        Err(Code(self.code.load(SeqCst)))
    }

    pub fn note_context(&self) {
        self.has_context.store(1, SeqCst);
    }

    pub fn note_made(&self, is_decompressible: bool) {
        self.decompressible.fetch_add(is_decompressible.into(), SeqCst);
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.lacking.load(SeqCst) & (1 << feature as u32) == 0
    }
}

impl Held {
    pub fn gain(self) {
        CONTROL.held[self as usize].fetch_add(1, SeqCst);
    }

    pub fn lose(self) {
        CONTROL.held[self as usize].fetch_sub(1, SeqCst);
    }
}
