//! The C API. `api`, `pool_api` and `torch` hold the exports, which only convert arguments and call down.

mod api;
mod boundary;
mod pool_api;
mod throw;
mod torch;

use std::collections::BTreeMap;

macro_rules! exported {
    ($($module:ident::$name:ident),* $(,)?) => {
        /// The name and address of every export.
        pub fn functions() -> BTreeMap<&'static str, usize> {
            BTreeMap::from([$((stringify!($name), $module::$name as *const () as usize)),*])
        }
    };
}

exported! {
    api::rmm_rs_version,
    api::rmm_rs_last_error,
    api::rmm_rs_initialize,
    api::rmm_rs_reinitialize,
    api::rmm_rs_is_initialized,
    api::rmm_rs_shutdown,
    api::rmm_rs_allocate,
    api::rmm_rs_free_on_stream,
    api::rmm_rs_free,
    api::rmm_rs_read_counter,
    api::rmm_rs_figure_name,
    api::rmm_rs_read_figure,
    api::rmm_rs_trim,
    api::rmm_rs_set_out_of_memory_callback,
    api::rmm_rs_parse_size,
    pool_api::rmm_rs_pool_create,
    pool_api::rmm_rs_pool_destroy,
    pool_api::rmm_rs_pool_allocate,
    pool_api::rmm_rs_pool_free,
    pool_api::rmm_rs_pool_trim,
    pool_api::rmm_rs_pool_read_snapshot,
    pool_api::rmm_rs_pool_read_figure,
    pool_api::rmm_rs_pool_set_log_file,
    pool_api::rmm_rs_pool_set_out_of_memory_callback,
    torch::rmm_rs_torch_allocate,
    torch::rmm_rs_torch_free,
    torch::rmm_rs_torch_record_stream,
    torch::rmm_rs_torch_empty_cache,
}
