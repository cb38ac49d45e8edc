//! Questions about a *chain*: a resource and the layers below it.

use std::any::Any;
use std::iter::successors;
use std::sync::Arc;

use crate::Result;
use crate::resource::{MemoryResource, Resource};

/// Outermost first.
pub fn layers(top: &Resource) -> impl Iterator<Item = &Resource> {
    successors(Some(top), |layer| layer.upstream())
}

/// The layers that see each of `top`'s blocks as it is: its adaptors, and the resource under them.
pub fn path_of_a_block(top: &Resource) -> impl Iterator<Item = &Resource> {
    successors(Some(top), |layer| layer.upstream().filter(|_| layer.is_adaptor()))
}

pub fn passes_through(top: &Resource, layer: &dyn MemoryResource) -> bool {
    path_of_a_block(top).any(|passed| std::ptr::addr_eq(&**passed, layer))
}

pub fn downcast<T: MemoryResource>(layer: &Resource) -> Option<&T> {
    (&**layer as &dyn Any).downcast_ref()
}

/// The outermost layer of a type.
pub fn find<T: MemoryResource>(top: &Resource) -> Option<&T> {
    layers(top).find_map(downcast)
}

/// Trims every layer in turn, and returns what the last one gave to the driver.
pub fn trim(top: &Resource, keep: u64) -> Result<u64> {
    layers(top).try_fold(0, |released, layer| Ok(layer.trim(keep)?.unwrap_or(released)))
}

/// Allocates a block that no earlier work is using, so that any stream may.
pub fn allocate_idle(top: &Resource, size: u64) -> Result<u64> {
    let device = top.device();
    let idle = device.idle_stream()?;
    let address = top.allocate(size, idle)?;
    match device.on(idle, |idle| device.backend().synchronize_stream(idle)) {
        Ok(()) => Ok(address),
        Err(error) => top.deallocate(address, size, idle).and(Err(error)),
    }
}

/// Whether a block of `maker` may be freed to `taker` without upsetting either.
pub fn can_free_memory_of(taker: &Resource, maker: &Resource) -> bool {
    let same_kind = taker.direct_kind().is_some() && taker.direct_kind() == maker.direct_kind();
    Arc::ptr_eq(taker, maker) || same_kind && Arc::ptr_eq(taker.device(), maker.device())
}
