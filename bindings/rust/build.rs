//! Links the library that pkg-config finds.

fn installed(variable: &str) -> String {
    pkg_config::get_variable("rofi", variable).unwrap_or_else(|error| {
        eprintln!("{error}");
        eprintln!("Install rofi, and add its lib/pkgconfig directory to PKG_CONFIG_PATH.");
        std::process::exit(1)
    })
}

fn main() {
    let libdir = installed("libdir");

    // Lamellar reads this as DEP_ROFI_ROOT.
    println!("cargo:root={}", installed("prefix"));
    println!("cargo:rustc-env=ROFI_INCLUDEDIR={}", installed("includedir"));
    println!("cargo:rustc-link-search=native={libdir}");
    if cfg!(feature = "shared") {
        println!("cargo:rustc-link-lib=dylib=rofi");
    } else {
        println!("cargo:rustc-link-lib=static=rofi");
        // The archive is copied into the crate, so a newer one must rebuild it.
        println!("cargo:rerun-if-changed={libdir}/librofi.a");
    }
}
