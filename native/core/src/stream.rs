//! Stream identity. Drivers reuse handles, so memory is always tied to a [`StreamId`].

use crate::sync::thread_token;

/// Names one stream for the life of the process. The top two bits hold its [`Origin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    BuiltIn = 0,
    Thread = 1,
    Owned = 2,
    Foreign = 3,
}

impl StreamId {
    const ORIGIN_SHIFT: u32 = 62;

    /// That of any foreign stream while it is capturing a graph, since asking for its own would break the capture.
    pub const CAPTURING: Self = Self(u64::MAX);

    pub(crate) fn new(origin: Origin, serial: u64) -> Self {
        Self((origin as u64) << Self::ORIGIN_SHIFT | serial & ((1 << Self::ORIGIN_SHIFT) - 1))
    }

    /// Whether another library made the stream.
    #[inline]
    pub fn is_foreign(self) -> bool {
        self.origin() == Origin::Foreign
    }

    pub(crate) fn origin(self) -> Origin {
        [Origin::BuiltIn, Origin::Thread, Origin::Owned, Origin::Foreign]
            [(self.0 >> Self::ORIGIN_SHIFT) as usize]
    }
}

/// The stream that one call is ordered on. As two words it is passed in registers, where a copy in memory would stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    pub id: StreamId,
    /// The handle, which is an address or a small number, above two bits of [`Vouching`].
    name: u64,
}

/// What the caller promises of a foreign handle during its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vouching {
    None,
    /// It is alive, but may have gone to another stream since the id was read, or have begun a capture.
    Alive,
    /// It is alive, and the id was read in this call.
    Identified,
}

impl Stream {
    pub const LEGACY: Self = Self::remembered(StreamId(1), 0);

    /// For a free whose block any stream might still be using. Nothing can be allocated on it.
    pub const UNKNOWN: Self = Self::remembered(StreamId(0), 0);

    /// Like [`Self::UNKNOWN`], but only for the default streams and those that a [`crate::Device`] has made.
    pub(crate) const ANY_OWN: Self = Self::remembered(StreamId(3), 0);

    /// The narrower of [`Self::ANY_OWN`] and [`Self::UNKNOWN`] that covers this stream.
    pub(crate) fn widened(self) -> Self {
        if self.id.is_foreign() || self.id == Self::UNKNOWN.id { Self::UNKNOWN } else { Self::ANY_OWN }
    }

    /// Whether any thread can put a fence behind this stream alone.
    pub(crate) fn is_shared(self) -> bool {
        self.id == Self::LEGACY.id || self.id.origin() == Origin::Owned
    }

    #[inline]
    pub fn per_thread(handle: u64) -> Self {
        Self::remembered(StreamId::new(Origin::Thread, thread_token()), handle)
    }

    /// A stream seen earlier, which may have been destroyed since.
    pub const fn remembered(id: StreamId, handle: u64) -> Self {
        Self { id, name: handle << 2 }
    }

    pub const fn vouched(self, vouching: Vouching) -> Self {
        Self { id: self.id, name: self.name & !3 | vouching as u64 }
    }

    /// The caller's name for the stream, as logs show it.
    pub const fn handle(self) -> u64 {
        self.name >> 2
    }

    pub const fn vouching(self) -> Vouching {
        [Vouching::None, Vouching::Alive, Vouching::Identified][(self.name & 3) as usize]
    }
}
