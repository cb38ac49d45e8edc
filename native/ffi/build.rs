fn main() {
    // Background threads and thread-local destructors may outlive the class loader that loaded us.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The jar loads its copy under a random name. By this one, libraries that link against us still find it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librmm_rs.so");
}
