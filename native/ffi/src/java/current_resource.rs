//! `ai.rapids.cudf.CurrentResource`

use jni::objects::{JObject, JObjectArray};
use jni::sys::{jboolean, jint};
use rmm_runtime::{installed, runtime};

use super::boundary::exports;
use super::convert::{device, from_jni, optional_resource, ordinal, resource};

exports!(
    #[class("ai.rapids.cudf.CurrentResource")]
    impl Allocator {
        fn install_only(env: &mut Env, owners: JObjectArray<'local>) -> Result<()> {
            let mut chains = Vec::new();
            for index in 0..owners.len(env).map_err(from_jni)? {
                let owner = owners.get_element(env, index).map_err(from_jni)?;
                chains.push(resource(env, &owner)?);
                env.delete_local_ref(owner);
            }
            installed::change(|installed| installed.initialize(chains))
        }

        fn install_here(env: &mut Env, choice: jint, owner: JObject<'local>) -> Result<()> {
            let (here, chain) = (ordinal(choice)?, optional_resource(env, &owner)?);
            installed::change(|installed| installed.set_current(here, chain))
        }

        fn install_on(env: &mut Env, device: u32, owner: JObject<'local>) -> Result<()> {
            let chain = optional_resource(env, &owner)?;
            installed::change(|installed| installed.set(device, chain))
        }

        fn install_handler(env: &mut Env, owner: JObject<'local>) -> Result<()> {
            let adaptor = resource(env, &owner)?;
            installed::change(|installed| installed.set_handler(adaptor))
        }

        fn close_handler(device: u32) -> Result<()> {
            installed::change(|installed| installed.clear_handler(device))
        }

        fn is_installed(env: &mut Env, owner: JObject<'local>) -> Result<jboolean> {
            Ok(installed::is_installed(&resource(env, &owner)?))
        }

        fn set_shutting_down(under_way: jboolean) -> Result<()> {
            installed::change(|installed| installed.set_shutting_down(under_way));
            Ok(())
        }

        fn adopt_device(ordinal: jint) -> Result<()> {
            runtime::get()?.adopt((ordinal >= 0).then(|| device(ordinal)).transpose()?)
        }
    }
);
