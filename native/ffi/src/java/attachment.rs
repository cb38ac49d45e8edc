//! Calls into Java from any thread, also one that the JVM did not start.

use std::any::Any;
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jni::objects::JString;
use jni::sys::{self, JNI_OK, JNI_VERSION_1_6, JavaVMAttachArgs};
use jni::{Env, JavaVM, jni_sig, jni_str};
use rmm_core::{Error, Result};

use super::boundary::{Thrown, from_jni};

thread_local! {
    /// The JVM that the running C call has attached this thread to, or null.
    static ATTACHED_TO: Cell<*mut sys::JavaVM> = const { Cell::new(null_mut()) };
}

static EXITING: AtomicBool = AtomicBool::new(false);

pub fn note_exit() {
    EXITING.store(true, SeqCst);
}

/// Attaching blocks for good once the JVM has stopped, and a static destructor may be waiting for this thread.
pub fn is_too_late_to_attach(vm: &JavaVM) -> bool {
    EXITING.load(SeqCst) && !vm.is_thread_attached().unwrap_or(false)
}

/// Runs `call` on this thread's JVM side. An exception is caught and travels on as an error, so that
/// more callbacks can run while the failed operation is undone. One that was pending before is again afterwards.
pub fn call_java<T>(vm: &JavaVM, call: impl FnOnce(&mut Env<'_>) -> jni::errors::Result<T>) -> Result<T> {
    if is_too_late_to_attach(vm) {
        return Err(Error::Closed("the JVM is exiting".into()));
    }
    if !vm.is_thread_attached().map_err(from_jni)? {
        attach_as_daemon(vm.get_raw())?;
    }
    let attached = vm.attach_current_thread(|env| {
        let outcome = call(env);
        let Some(exception) = env.exception_occurred() else { return outcome.map(Ok) };
        env.exception_clear();
        let thrown: Thrown = env.new_global_ref(exception)?;
        Ok(Err(Error::Callback(Box::new(thrown))))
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
    ATTACHED_TO.set(vm);
    Ok(())
}

/// Wraps a C call. A thread stays attached between that call's callbacks, so that it is one thread to them.
pub fn detaching_afterwards<T>(call: impl FnOnce() -> T) -> T {
    /// Holds the attachment of an enclosing C call, whose Java frames are still on the stack.
    struct Detach(*mut sys::JavaVM);

    impl Drop for Detach {
        fn drop(&mut self) {
            let vm = ATTACHED_TO.replace(self.0);
            if !vm.is_null() {
                // SAFETY: this call attached the thread, and every `Env` and Java frame of it is gone.
                unsafe { ((**vm).v1_4.DetachCurrentThread)(vm) };
            }
        }
    }

    let _detach = Detach(ATTACHED_TO.replace(null_mut()));
    call()
}

/// The `toString` of the exception in an [`Error::Callback`].
pub fn describe_thrown(thrown: &dyn Any) -> String {
    let text = thrown.downcast_ref::<Thrown>().zip(JavaVM::singleton().ok()).and_then(|(thrown, vm)| {
        let described = call_java(&vm, |env| {
            let text =
                env.call_method(thrown, jni_str!("toString"), jni_sig!("()Ljava/lang/String;"), &[])?.l()?;
            JString::cast_local(env, text)?.try_to_string(env)
        });
        described.ok()
    });
    text.unwrap_or_else(|| "an exception".into())
}
