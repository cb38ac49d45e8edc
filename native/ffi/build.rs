fn main() {
    // Background threads and thread-local destructors may outlive the class loader that loaded us.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
