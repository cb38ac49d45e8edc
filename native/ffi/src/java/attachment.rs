//! Calls into Java from any thread, also one that the JVM did not start.

use std::fmt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jni::objects::{JString, JThrowable};
use jni::refs::Global;
use jni::sys::{self, JNI_OK, JNI_VERSION_1_6, JavaVMAttachArgs};
use jni::{Env, JavaVM, jni_sig, jni_str};
use rmm_core::{Error, Result, client_call};

use super::convert::from_jni;

/// An exception from a Java callback, on its way back to the caller inside [`Error::Callback`].
#[derive(Debug)]
pub struct Thrown(pub Global<JThrowable<'static>>);

static EXITING: AtomicBool = AtomicBool::new(false);

pub fn note_exit() {
    EXITING.store(true, SeqCst);
}

/// Attaching blocks for good once the JVM has stopped, and a static destructor may be waiting for this thread.
pub fn is_too_late_to_attach() -> bool {
    EXITING.load(SeqCst) && !is_attached()
}

pub fn is_attached() -> bool {
    JavaVM::singleton().and_then(|vm| vm.is_thread_attached()).unwrap_or(false)
}

/// Runs `call` on this thread's JVM side. An exception is caught and travels on as an error, so that
/// more callbacks can run while the failed operation is undone. One that was pending before is again afterwards.
pub fn call_java<T>(call: impl FnOnce(&mut Env<'_>) -> jni::errors::Result<T>) -> Result<T> {
    if is_too_late_to_attach() {
        return Err(Error::Closed("the JVM is exiting".into()));
    }
    let vm = JavaVM::singleton().map_err(from_jni)?;
    if !vm.is_thread_attached().map_err(from_jni)? {
        attach_as_daemon(vm.get_raw())?;
    }
    let attached = vm.attach_current_thread(|env| {
        let outcome = call(env);
        let Some(exception) = env.exception_occurred() else { return outcome.map(Ok) };
        env.exception_clear();
        Ok(Err(Error::Callback(Box::new(Thrown(env.new_global_ref(exception)?)))))
    });
    attached.map_err(from_jni)?
}

/// A daemon, so that a native thread inside a handler does not keep the JVM from exiting.
fn attach_as_daemon(vm: *mut sys::JavaVM) -> Result<()> {
    let name = c"rmm-native-client".as_ptr().cast_mut();
    let mut arguments = JavaVMAttachArgs { version: JNI_VERSION_1_6, name, group: null_mut() };
    // SAFETY: a JavaVM's function table lasts as long as the process, and both other pointers are to locals.
    let code = unsafe {
        ((**vm).v1_4.AttachCurrentThreadAsDaemon)(vm, &mut null_mut(), (&raw mut arguments).cast())
    };
    if code != JNI_OK {
        return Err(Error::Closed(format!("the JVM has exited or refuses this thread (JNI error {code})")));
    }
    client_call::defer(detach);
    Ok(())
}

fn detach() {
    if let Ok(vm) = JavaVM::singleton().map(|vm| vm.get_raw()) {
        // SAFETY: the call that is ending attached the thread, and every `Env` and Java frame of it is gone.
        unsafe { ((**vm).v1_4.DetachCurrentThread)(vm) };
    }
}

impl fmt::Display for Thrown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |env: &mut Env<'_>| {
            let text =
                env.call_method(&self.0, jni_str!("toString"), jni_sig!("()Ljava/lang/String;"), &[])?;
            JString::cast_local(env, text.l()?)?.try_to_string(env)
        };
        let text = call_java(describe);
        write!(out, "a Java callback threw {}", text.as_deref().unwrap_or("an exception"))
    }
}

impl std::error::Error for Thrown {}
