//! The committed header is the one that the source gives.

#[test]
fn the_header_is_up_to_date() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let bindings = builder
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap();
    let header = folder.join("include/wtile.h");
    if std::env::var_os("WTILE_WRITE_HEADER").is_some() {
        bindings.write_to_file(&header);
    }
    let mut expected = Vec::new();
    bindings.write(&mut expected);
    assert!(
        std::fs::read(header).unwrap() == expected,
        "run `make header`"
    );
}
