//! The one place where errors and panics become Java exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::objects::{JThrowable, JValue};
use jni::strings::JNIStr;
use jni::{Env, EnvUnowned, jni_sig, jni_str};
use rmm_core::{Error, Fault, Result};

use super::attachment::Thrown;
use super::convert::from_jni;

/// Defines the natives of one Java class, each inside a guard of the [`Api`] that follows `impl`.
///
/// A function may take `env: &mut Env` first, and an instance method of a `BlockSource` its own resource as `Self`.
/// An `int` or `long` that is never negative may be declared unsigned.
macro_rules! exports {
    (#[class($class:tt)] impl $api:ident { $($(#[$doc:meta])* fn $name:ident $inputs:tt -> Result<$out:ty> $body:block)* }) => {
        $(exports!($class, $api, $name, $out, $body, $inputs);)*
    };
    ($class:tt, $api:ident, $name:ident, $out:ty, $body:block, ($layer:ident: Self $($rest:tt)*)) => {
        exports!($class, $api, $name, $out, $body, (env: &mut Env, $layer: Self $($rest)*));
    };
    ($class:tt, $api:ident, $name:ident, $out:ty, $body:block, ($env:ident: &mut Env, $layer:ident: Self $($rest:tt)*)) => {
        exports!(@fn $class, $api.guard_with_env, $name(this $($rest)*) -> $out, |$env| {
            let $layer = $crate::java::convert::resource($env, &this)?;
            $body
        });
    };
    ($class:tt, $api:ident, $name:ident, $out:ty, $body:block, ($env:ident: &mut Env $($rest:tt)*)) => {
        exports!(@fn $class, $api.guard_with_env, $name(_class $($rest)*) -> $out, |$env| $body);
    };
    ($class:tt, $api:ident, $name:ident, $out:ty, $body:block, ($($rest:tt)*)) => {
        exports!(@fn $class, $api.guard, $name(_class, $($rest)*) -> $out, || $body);
    };
    (@fn $class:tt, $api:ident.$guard:ident, $name:ident($this:ident $($rest:tt)*) -> $out:ty, $call:expr) => {
        #[jni::jni_mangle($class)]
        pub fn $name<'local>(env: jni::EnvUnowned<'local>, $this: jni::objects::JObject<'local> $($rest)*) -> $out {
            $crate::java::boundary::Api::$api.$guard(env, $call)
        }
    };
}
pub(crate) use exports;

/// Turns a panic into an error.
#[inline]
pub fn catching<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}

/// The same driver failure is a different exception in `Cuda` than in the allocator.
#[derive(Clone, Copy)]
pub enum Api {
    Allocator,
    /// The allocation of a buffer, to whose out-of-memory error Java adds the holders.
    Buffer,
    Cuda,
    /// Under NVIDIA's jars, whose classes have other constructors.
    Cudf,
}

impl Api {
    /// Runs an export's body. On failure an exception is pending and the result is a dummy.
    #[inline]
    pub fn guard<T: Default>(self, env: EnvUnowned<'_>, body: impl FnOnce() -> Result<T>) -> T {
        catching(body).unwrap_or_else(|error| {
            self.throw(env, error);
            T::default()
        })
    }

    /// [`Self::guard`] for a body that calls into the JVM, which costs ten times as much.
    pub fn guard_with_env<'local, T: Default>(
        self,
        mut env: EnvUnowned<'local>,
        body: impl FnOnce(&mut Env<'local>) -> Result<T>,
    ) -> T {
        let outcome = match env.with_env(|env| jni::errors::Result::Ok(body(env))).into_outcome() {
            jni::Outcome::Ok(outcome) => outcome,
            jni::Outcome::Err(error) => Err(from_jni(error)),
            jni::Outcome::Panic(panic) => Err(Error::from_panic(&*panic)),
        };
        self.guard(env, || outcome)
    }

    #[cold]
    fn throw(self, mut env: EnvUnowned<'_>, error: Error) {
        // Throwing "fails" when it succeeds, and where it really fails the JVM has thrown something itself.
        let _ = env.with_env(|env| {
            if env.exception_check() {
                return Ok(());
            }
            if let Error::Callback(thrown) = &error
                && let Some(Thrown(thrown)) = thrown.downcast_ref()
            {
                return env.throw(thrown);
            }
            let prefix = if error.is_out_of_memory() { "Could not allocate native memory: " } else { "" };
            let message = env.new_string(format!("{prefix}{error}"))?;
            let message = JValue::Object(&message);
            let exception = match self.classify(&error) {
                (class, None) => env.new_object(class, jni_sig!("(Ljava/lang/String;)V"), &[message]),
                (class, Some(code)) => env.new_object(
                    class,
                    jni_sig!("(Ljava/lang/String;I)V"),
                    &[message, JValue::Int(code as i32)],
                ),
            }?;
            let exception = JThrowable::cast_local(env, exception)?;
            env.throw(exception)
        });
    }

    /// The exception's class, and for a `CudaException` the CUDA runtime's error code.
    fn classify(self, error: &Error) -> (&'static JNIStr, Option<u32>) {
        let cuda = |code| (jni_str!("ai/rapids/cudf/CudaException"), Some(code));
        match (error, self) {
            (Error::OutOfMemory(_), Self::Buffer) => (jni_str!("ai/rapids/cudf/Refused"), None),
            (Error::OutOfMemory(_), _) => (jni_str!("java/lang/OutOfMemoryError"), None),
            (_, Self::Cudf) => (jni_str!("ai/rapids/cudf/CudfException"), None),
            (Error::InvalidArgument(_), _) => (jni_str!("java/lang/IllegalArgumentException"), None),
            (Error::Device { fault: Fault::Fatal(code), .. }, _) => {
                (jni_str!("ai/rapids/cudf/CudaFatalException"), Some(*code))
            }
            (Error::Device { fault, .. }, Self::Cuda) => cuda(runtime_code(*fault)),
            (Error::Unsupported(_), Self::Cuda) => cuda(801),
            (Error::Closed(_), Self::Cuda) => (jni_str!("java/lang/IllegalStateException"), None),
            (Error::Closed(_), _) => (jni_str!("ai/rapids/cudf/RmmException"), None),
            _ => (jni_str!("ai/rapids/cudf/CudfException"), None),
        }
    }
}

/// The runtime's code equals the driver's wherever both have one.
fn runtime_code(fault: Fault) -> u32 {
    match fault {
        Fault::InvalidValue => 1,
        Fault::Exiting => 4,
        Fault::NoDriver => 35,
        Fault::NoDevice => 100,
        Fault::InvalidDevice => 101,
        Fault::InvalidHandle => 400,
        Fault::Capturing => 900,
        Fault::Code(code) | Fault::Fatal(code) => code,
    }
}
