//! `ai.rapids.cudf.ResourceChains`

use jni::Env;
use jni::objects::{JLongArray, JString};
use jni::sys::{jboolean, jint, jlong};
use rmm_core::Result;
use rmm_runtime::builder::Recipe;

use super::boundary::exports;
use super::convert::{decay, device, log_target, non_negative, overflow, read_longs, to_long_array};

exports!(
    #[class("ai.rapids.cudf.ResourceChains")]
    impl Allocator {
        fn validate(
            env: &mut Env,
            mode: u32,
            initial: JLongArray<'local>,
            maximum: JLongArray<'local>,
        ) -> Result<()> {
            recipe(env, mode, &initial, &maximum)?.validate()
        }

        fn build_layers(
            env: &mut Env,
            choice: jint,
            mode: u32,
            initial: JLongArray<'local>,
            maximum: JLongArray<'local>,
            device_headroom: u64,
            remap: jboolean,
            decay_millis: jlong,
            overflow_bytes: jlong,
            logs: jboolean,
            exact_log_name: jboolean,
            path: JString<'local>,
            to_stdout: jboolean,
        ) -> Result<JLongArray<'local>> {
            let log = logs.then(|| log_target(env, &path, to_stdout)).transpose()?;
            let (sized, decay) = (recipe(env, mode, &initial, &maximum)?, decay(decay_millis));
            let overflow = overflow(overflow_bytes);
            let recipe = Recipe { remap, decay, device_headroom, overflow, log, exact_log_name, ..sized };
            let built = recipe.build(device(choice)?)?;
            let mut answer = vec![built.initial_size, built.maximum_size];
            for (kind, layer) in built.layers {
                answer.extend([kind as u64, Box::into_raw(Box::new(layer)) as u64]);
            }
            to_long_array(env, &answer)
        }
    }
);

fn recipe(env: &Env<'_>, mode: u32, initial: &JLongArray<'_>, maximum: &JLongArray<'_>) -> Result<Recipe> {
    let bare = Recipe { mode, ..Recipe::default() };
    let size = |given| {
        let given = read_longs(env, given)?.pop().filter(|_| bare.pool_kind().is_some());
        given.map(|size| non_negative("the pool size", size)).transpose()
    };
    Ok(Recipe { initial_size: size(initial)?, maximum_size: size(maximum)?, ..bare })
}
