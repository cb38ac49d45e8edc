//! The one place where errors and panics become Java exceptions.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jni::objects::{JThrowable, JValue};
use jni::refs::Global;
use jni::{Env, EnvUnowned, jni_sig, jni_str};
use rmm_core::{Error, Fault, Result};

/// The same driver failure is a different exception in `Cuda` than in the allocator.
#[derive(Clone, Copy)]
pub enum Api {
    Allocator,
    Cuda,
}

/// Keep in step with `NativeFailure.java`.
#[derive(Clone, Copy)]
enum Exception {
    OutOfMemory = 0,
    Cudf = 1,
    Cuda = 2,
    CudaFatal = 3,
    Rmm = 4,
    IllegalArgument = 5,
    IllegalState = 6,
}

/// An exception from a Java callback, on its way back to Java inside [`Error::Callback`].
pub type Thrown = Global<JThrowable<'static>>;

/// Runs an export's body. On failure an exception is pending and the result is a dummy.
#[inline]
pub fn guard<T: Default>(env: &mut EnvUnowned<'_>, api: Api, body: impl FnOnce() -> Result<T>) -> T {
    let error = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => return value,
        Ok(Err(error)) => error,
        Err(panic) => from_panic(panic),
    };
    throw(env, api, error);
    T::default()
}

/// [`guard`] for a body that calls into the JVM, which costs ten times as much.
pub fn guard_with_env<'local, T: Default>(
    env: &mut EnvUnowned<'local>,
    api: Api,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let outcome = match env.with_env(|env| jni::errors::Result::Ok(body(env))).into_outcome() {
        jni::Outcome::Ok(outcome) => outcome,
        jni::Outcome::Err(error) => Err(from_jni(error)),
        jni::Outcome::Panic(panic) => Err(from_panic(panic)),
    };
    guard(env, api, || outcome)
}

pub fn from_jni(error: jni::errors::Error) -> Error {
    Error::Internal(format!("a JNI call failed: {error}"))
}

#[cold]
fn from_panic(panic: Box<dyn Any + Send>) -> Error {
    Error::from_panic(&*panic)
}

#[cold]
fn throw(env: &mut EnvUnowned<'_>, api: Api, error: Error) {
    // Throwing "fails" when it succeeds, and where it really fails the JVM has thrown something itself.
    let _ = env.with_env(|env| {
        if env.exception_check() {
            return Ok(());
        }
        if let Error::Callback(thrown) = &error
            && let Some(thrown) = thrown.downcast_ref::<Thrown>()
        {
            return env.throw(thrown);
        }
        let (exception, code) = classify(&error, api);
        let message = env.new_string(error.to_string())?;
        let arguments = [JValue::Int(exception as i32), JValue::Int(code as i32), JValue::Object(&message)];
        let signature = jni_sig!("(IILjava/lang/String;)V");
        env.call_static_method(
            jni_str!("ai/rapids/cudf/NativeFailure"),
            jni_str!("raise"),
            signature,
            &arguments,
        )
        .map(drop)
    });
}

/// Also gives the CUDA runtime's error code, which equals the driver's wherever both have one.
fn classify(error: &Error, api: Api) -> (Exception, u32) {
    match (error, api) {
        (Error::OutOfMemory(_), _) => (Exception::OutOfMemory, 0),
        (Error::InvalidArgument(_), _) => (Exception::IllegalArgument, 0),
        (Error::Device { fault: Fault::Fatal(code), .. }, _) => (Exception::CudaFatal, *code),
        (Error::Device { fault, .. }, Api::Cuda) => (Exception::Cuda, runtime_code(*fault)),
        (Error::Unsupported(_), Api::Cuda) => (Exception::Cuda, 801),
        (Error::Closed(_), Api::Cuda) => (Exception::IllegalState, 0),
        (Error::Closed(_), Api::Allocator) => (Exception::Rmm, 0),
        _ => (Exception::Cudf, 0),
    }
}

fn runtime_code(fault: Fault) -> u32 {
    match fault {
        Fault::InvalidValue => 1,
        Fault::Exiting => 4,
        Fault::NoDriver => 35,
        Fault::NoDevice => 100,
        Fault::InvalidDevice => 101,
        Fault::InvalidHandle => 400,
        Fault::Code(code) | Fault::Fatal(code) => code,
    }
}
