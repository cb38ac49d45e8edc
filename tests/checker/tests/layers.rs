//! Imports point one way. Cargo holds the crates to that, and these tests the modules inside them.
#![cfg(not(loom))]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn native(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../native").join(path)
}

/// The code of a file, or of all files under a folder, without comments.
fn code(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(files) => files.map(|file| code(&file.unwrap().path())).collect(),
        Err(_) => Regex::new("//.*").unwrap().replace_all(&fs::read_to_string(path).unwrap(), "").into(),
    }
}

/// For each module in a folder, the others there that it names behind `root`.
fn imports(folder: &str, root: &str) -> BTreeMap<String, BTreeSet<String>> {
    let files = fs::read_dir(native(folder)).unwrap().map(|file| file.unwrap().path());
    let mut modules: BTreeMap<String, _> =
        files.map(|path| (path.file_stem().unwrap().to_str().unwrap().into(), code(&path))).collect();
    modules.retain(|name, _| name != "lib" && name != "mod");
    let names_it = |code: &str, other: &str| {
        Regex::new(&format!(r"\b{root}::(\{{([^;]*,)?\s*)?{other}\b")).unwrap().is_match(code)
    };
    let named_by = |name, code| modules.keys().filter(move |other| *other != name && names_it(code, other));
    modules.iter().map(|(name, code)| (name.clone(), named_by(name, code).cloned().collect())).collect()
}

#[test]
fn no_module_imports_from_a_layer_that_its_crate_lists_above_it() {
    let numbered = Regex::new(r"//! \d\. .*").unwrap();
    for folder in ["core/src", "runtime/src"] {
        let overview = fs::read_to_string(native(folder).join("lib.rs")).unwrap();
        let layers: Vec<_> = numbered.find_iter(&overview).collect();
        let layer_of = |module: &str| {
            let listed = layers.iter().position(|layer| layer.as_str().contains(&format!("`{module}`")));
            listed.unwrap_or_else(|| panic!("{folder}/lib.rs does not list {module}"))
        };
        for (module, imported) in imports(folder, "crate") {
            let above: Vec<_> = imported.iter().filter(|other| layer_of(other) > layer_of(&module)).collect();
            assert!(above.is_empty(), "{folder}/{module} imports {above:?}");
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let crates = ["core/src", "runtime/src"].map(|folder| (folder, "crate"));
    let inner =
        ["core/src/pool", "core/src/placement", "core/src/device", "runtime/src/clients", "ffi/src/c"];
    for (folder, root) in crates.into_iter().chain(inner.map(|folder| (folder, "super"))) {
        let mut left = imports(folder, root);
        assert!(left.values().any(|imported| !imported.is_empty()), "no import was found in {folder}");
        while let Some(lowest) =
            left.keys().find(|it| left[*it].iter().all(|other| !left.contains_key(other)))
        {
            left.remove(&lowest.clone());
        }
        assert!(left.is_empty(), "{folder} has a circle among {left:?}");
    }
}

#[test]
fn the_two_shells_do_not_know_each_other() {
    let shells = imports("ffi/src", "(crate|super)");
    assert_eq!(shells, ["c", "java"].map(|shell| (shell.into(), BTreeSet::new())).into());
}
