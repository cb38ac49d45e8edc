//! Access from other GPUs.
//!
//! `cudaDeviceEnablePeerAccess` opens the driver's plain allocations to a peer, but neither mapped chunks nor an async
//! pool. Nothing tells us of that call, so every GPU that can reach this one has access from the start.

use cudarc::driver::sys::{CUdevice, CUmemAccess_flags, CUmemAccessDesc, CUmemLocation, CUmemLocationType};
use rmm_core::{Error, Fault, Result};

use crate::CudaDevice;
use crate::driver::Driver;

pub fn location_of(device: CUdevice) -> CUmemLocation {
    CUmemLocation { type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: device }
}

pub fn access_for(device: CUdevice) -> CUmemAccessDesc {
    CUmemAccessDesc {
        location: location_of(device),
        flags: CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    }
}

impl Driver {
    /// The devices that can reach the memory of `device`.
    pub(crate) fn peers_of(&self, device: CUdevice) -> Result<Vec<CUdevice>> {
        let mut peers = Vec::new();
        for ordinal in 0..self.device_count()? {
            let (other, mut can) = (self.device(ordinal)?, 0);
            if other != device {
                // SAFETY: the pointer is to a local.
                unsafe { self.cuDeviceCanAccessPeer(&mut can, other, device) }?;
                peers.extend((can != 0).then_some(other));
            }
        }
        Ok(peers)
    }
}

impl CudaDevice {
    /// A GPU that this process does not use may be full, or another's alone. Its refusal only ends its access.
    pub(crate) fn open_to_peers(
        &self,
        grant: impl Fn(&Driver, &CUmemAccessDesc) -> Result<()>,
    ) -> Result<()> {
        let peers = self.peers.lock().clone();
        for peer in peers {
            let Err(error) = self.call(|driver| grant(driver, &access_for(peer))) else { continue };
            if matches!(error, Error::Device { fault: Fault::Fatal(_), .. })
                || self.driver.has_primary(peer)?
            {
                return Err(error);
            }
            self.peers.lock().retain(|&listed| listed != peer);
            log::warn!("device {peer} cannot use the pools of device {} from now on: {error}", self.device);
        }
        Ok(())
    }
}
