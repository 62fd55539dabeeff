//! Compiles the front end, and splits it into the main WASM module and those that are loaded on demand.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{is_release, watched};

const TARGET: &str = "wasm32-unknown-unknown";

/// Writes the modules and their JavaScript to `assets`.
pub fn build(root: &Path, out: &Path, assets: &Path) -> Result<()> {
    let whole = fs::read(compile(root, out)?)?;
    let main = out.join("main.wasm");
    let mut options = wasm_split_cli_support::Options::new(&whole);
    options.output_dir = assets;
    options.main_out_path = &main;
    options.main_module = "./app.js";
    options.link_name = "./split.js";
    let split =
        wasm_split_cli_support::transform(options).map_err(|error| anyhow!("cannot split the WASM: {error:#}"))?;
    for path in split.split_modules {
        // The names of the functions are a third of a module.
        let mut module = walrus::ModuleConfig::new().generate_name_section(false).parse_file(&path)?;
        module.emit_wasm_file(&path)?;
    }
    wasm_bindgen_cli_support::Bindgen::new()
        .input_path(main)
        .keep_lld_exports(true)
        .demangle(false)
        .out_name("app")
        .web(true)?
        .omit_default_module_path(false)
        .typescript(false)
        .remove_name_section(true)
        .generate(assets)
}

fn compile(root: &Path, out: &Path) -> Result<PathBuf> {
    println!("cargo::rerun-if-env-changed=PLIMSOLL_WEB_PROFILE");
    let default_profile = if is_release() { "web" } else { "web-dev" };
    let profile = env::var("PLIMSOLL_WEB_PROFILE").unwrap_or_else(|_| default_profile.to_owned());
    ensure_target()?;

    // The outer build holds the lock on its own folder. This one lies beside the profiles
    // (OUT_DIR is PROFILE/build/CRATE/out), so that checks, tests and releases share it.
    let folder = out.ancestors().nth(4).unwrap_or(out).join("frontend");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--package", "plimsoll-frontend", "--target", TARGET, "--profile", &profile])
        .current_dir(root)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        // Splitting the module requires its relocations.
        .env("CARGO_ENCODED_RUSTFLAGS", "--cfg=erase_components\x1f-Clink-arg=--emit-relocs")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CLIPPY_ARGS")
        .status()
        .context("cannot start cargo for the front end")?;
    ensure!(status.success(), "the front end did not compile");

    for source in ["Cargo.lock", "Cargo.toml", "frontend/Cargo.toml", "frontend/src", "shared/src"] {
        watched(root.join(source));
    }
    Ok(folder.join(TARGET).join(profile).join("plimsoll_frontend.wasm"))
}

fn ensure_target() -> Result<()> {
    let output = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    ensure!(
        Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir(),
        "this toolchain cannot build the front end: run `rustup target add {TARGET}`, or build with scripts/build"
    );
    Ok(())
}
