//! The one shared library. `c` and `java` are two shells over `rmm_runtime`, and neither imports the other.

mod c;
mod java;
