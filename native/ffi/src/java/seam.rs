//! `rmmrs.cudf.Seam`

use jni::objects::{JLongArray, JString};
use jni::sys::jlong;
use rmm_core::chain;
use rmm_core::pool::Pool;
use rmm_runtime::builder::{POOL, Recipe};
use rmm_runtime::clients::{allocation, pools};
use rmm_runtime::figures;

use super::boundary::exports;
use super::convert::{decay, overflow, read_string, snapshot_of};

exports!(
    #[class("rmmrs.cudf.Seam")]
    impl Cudf {
        fn create_pool(
            env: &mut Env,
            initial: u64,
            maximum: u64,
            remap: bool,
            dump_on_failure: bool,
            maps_later: bool,
            lends: bool,
            decay_millis: jlong,
            overflow_bytes: jlong,
            advice: JString<'local>,
        ) -> Result<u64> {
            let (initial_size, maximum_size) = (Some(initial), Some(maximum));
            let mut overflow = overflow(overflow_bytes);
            if let Some(options) = overflow.as_mut().filter(|_| !advice.is_null()) {
                options.advice = read_string(env, &advice)?;
            }
            let recipe = Recipe {
                mode: POOL,
                initial_size,
                maximum_size,
                remap,
                dump_on_failure,
                maps_later,
                lends,
                decay: decay(decay_millis),
                overflow,
                ..Recipe::default()
            };
            pools::create(allocation::choose_device(None)?, &recipe)
        }

        fn set_maximum(pool: u64, maximum: u64) -> Result<()> {
            let top = pools::chain_of(pool)?;
            let maximum = maximum.min(top.device().backend().memory_info()?.total);
            chain::find(&top).inspect(|pool: &&Pool| pool.set_maximum(maximum));
            Ok(())
        }

        fn set_outer_handler(pool: u64, is_there: bool) -> Result<()> {
            pools::set_outer_handler(pool, is_there)
        }

        fn set_given_up(is_given_up: bool) -> Result<()> {
            pools::set_given_up(is_given_up);
            Ok(())
        }

        fn read_figure(env: &mut Env, pool: u64, name: JString<'local>) -> Result<u64> {
            figures::read(pools::chain_of(pool).ok().as_ref(), read_string(env, &name)?.as_bytes())
        }

        fn read_snapshot(env: &mut Env, pool: u64) -> Result<JLongArray<'local>> {
            pools::chain_of(pool).map_or(Ok(JLongArray::default()), |top| snapshot_of(env, &top))
        }
    }
);
