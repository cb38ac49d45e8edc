//! `ai.rapids.cudf.NativeLibrary`

use std::sync::Arc;

use jni::objects::JString;
use jni::sys::jboolean;

use super::attachment;
use super::boundary::exports;
use super::convert::{property, to_string};
use super::flight_events::FlightEvents;
use rmm_runtime::installed;
use rmm_runtime::runtime::{self, Settings};

exports!(
    #[class("ai.rapids.cudf.NativeLibrary")]
    impl Cuda {
        /// Takes the names of three system properties, and returns the name of the backend that runs.
        fn start_backend(
            env: &mut Env,
            backend: JString<'local>,
            host_capacity: JString<'local>,
            host_devices: JString<'local>,
            per_thread_default_stream: jboolean,
        ) -> Result<JString<'local>> {
            let runtime = runtime::start(&Settings {
                backend: property(env, &backend)?,
                host_capacity: property(env, &host_capacity)?,
                host_devices: property(env, &host_devices)?,
                per_thread_default_stream,
            })?;
            installed::change(|installed| {
                installed.chains.clear();
                installed.by_java = true;
                installed.profiler = Some(Arc::new(FlightEvents));
            });
            to_string(env, Some(runtime.platform.name()))
        }

        fn provoke_panic() -> Result<()> {
            panic!("a panic provoked on purpose")
        }

        fn note_exit() -> Result<()> {
            attachment::note_exit();
            Ok(())
        }
    }
);
