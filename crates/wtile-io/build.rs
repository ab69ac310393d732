//! Compiles the C++ bridge against the casacore that the features choose.

use std::env;

const BRIDGE: &str = "src/casacore/bridge.cc";

fn main() {
    println!("cargo:rerun-if-changed={BRIDGE}");
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").file(BRIDGE);

    if env::var_os("CARGO_FEATURE_CASACORE_SYSTEM").is_some() {
        build.compile("wtile_casacore_bridge");
        println!("cargo:rustc-link-lib=casa_tables");
        println!("cargo:rustc-link-lib=casa_casa");
    } else if let Ok(headers) = env::var("DEP_CASA_INCLUDE") {
        // The two definitions must equal those that the bundled copy was compiled with.
        build
            .define("casacore", "rubbl_casacore")
            .define("USE_THREADS", "1")
            .flag("-isystem")
            .flag(headers)
            .compile("wtile_casacore_bridge");
    } else {
        println!("cargo::error=turn on the feature casacore-bundled or casacore-system");
    }
}
