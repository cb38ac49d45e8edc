//! The diagnostic log, for what cannot be reported as an error.

use log::LevelFilter;
use simplelog::{ConfigBuilder, WriteLogger};

pub fn start() {
    let config = ConfigBuilder::new()
        .set_time_format_rfc3339()
        .set_target_level(LevelFilter::Error)
        .set_thread_level(LevelFilter::Off)
        .add_filter_allow_str("rmm")
        .build();
    // Fails only when it has been started before.
    let _ = WriteLogger::init(LevelFilter::Warn, config, std::io::stderr());
}
