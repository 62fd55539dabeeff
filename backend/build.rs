//! Builds the front end and leaves its files in `OUT_DIR`, for `http::assets` to embed.

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use brotli::enc::BrotliEncoderParams;
use flate2::Compression;
use flate2::write::GzEncoder;

const TARGET: &str = "wasm32-unknown-unknown";

/// In cascade order.
const STYLES: [&str; 14] = [
    "tokens.css",
    "base.css",
    "shell.css",
    "components.css",
    "coverage.css",
    "reasons.css",
    "plan.css",
    "run.css",
    "matrix.css",
    "heatmap.css",
    "placement.css",
    "search.css",
    "findings.css",
    "scheduler.css",
];

/// What is served, and what a packaged crate carries in `web/` beside the page and the commit.
const ASSETS: [&str; 5] = ["app.js", "app_bg.wasm", "app.css", "boot.js", "icon.svg"];
const PAGE: &str = "index.html";

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error:#}");
    }
}

fn build() -> Result<()> {
    let (out, package) = (PathBuf::from(env::var("OUT_DIR")?), PathBuf::from(env::var("CARGO_MANIFEST_DIR")?));
    let (prebuilt, root) = (package.join("web"), package.join(".."));
    let commit = if prebuilt.is_dir() {
        for name in ASSETS.into_iter().chain([PAGE]) {
            fs::write(out.join(name), fs::read(watched(prebuilt.join(name)))?)?;
        }
        fs::read_to_string(prebuilt.join("commit")).ok()
    } else {
        assemble_front_end(&root, &out)?;
        commit(&root)
    };
    println!("cargo::rustc-env=PLIMSOLL_COMMIT={}", commit.as_deref().map_or("unknown commit", str::trim));

    let mut build = DefaultHasher::new();
    for name in ASSETS {
        let bytes = fs::read(out.join(name))?;
        build.write(&bytes);
        compress(&bytes, &out.join(name)).with_context(|| format!("cannot compress {name}"))?;
    }
    println!("cargo::rustc-env=PLIMSOLL_BUILD={:016x}", build.finish());
    Ok(())
}

/// Leaves a `.gz` and a `.br` beside the file, unless those of the same bytes are there.
fn compress(bytes: &[u8], path: &Path) -> Result<()> {
    let [gzip, brotli, source] = ["gz", "br", "compressed"].map(|suffix| path.with_added_extension(suffix));
    if fs::read(&source).is_ok_and(|before| before == bytes) {
        return Ok(());
    }
    let mut packed = GzEncoder::new(fs::File::create(gzip)?, Compression::default());
    packed.write_all(bytes)?;
    packed.finish()?;
    // The best takes a minute where this script is not optimised.
    let quality = if env::var("PROFILE")? == "release" { 11 } else { 2 };
    let settings = BrotliEncoderParams { quality, lgwin: 22, size_hint: bytes.len(), ..Default::default() };
    brotli::BrotliCompress(&mut &bytes[..], &mut fs::File::create(brotli)?, &settings)?;
    Ok(fs::write(source, bytes)?)
}

fn assemble_front_end(root: &Path, out: &Path) -> Result<()> {
    wasm_bindgen_cli_support::Bindgen::new()
        .input_path(compile_front_end(root, out)?)
        .out_name("app")
        .web(true)?
        .omit_default_module_path(false)
        .typescript(false)
        .remove_name_section(true)
        .generate(out)?;

    let mut style = String::new();
    for name in STYLES {
        style += &fs::read_to_string(watched(root.join("style").join(name)))?;
    }
    fs::write(out.join("app.css"), style)?;
    for name in ["boot.js", "icon.svg", PAGE] {
        fs::copy(watched(root.join("frontend/static").join(name)), out.join(name))?;
    }
    Ok(())
}

/// `PLIMSOLL_COMMIT` is for a copy of the sources without their history.
fn commit(root: &Path) -> Option<String> {
    println!("cargo::rerun-if-env-changed=PLIMSOLL_COMMIT");
    let git = |arguments: &[&str]| {
        // Not that of some repository in which the sources merely lie.
        let mut git = root.join(".git").exists().then(|| Command::new("git"))?;
        let printed = git.current_dir(root).args(arguments).output().ok().filter(|printed| printed.status.success())?;
        Some(String::from_utf8_lossy(&printed.stdout).trim().to_owned())
    };
    // It grows whenever HEAD moves, even on one branch.
    let moves = git(&["rev-parse", "--git-path", "logs/HEAD"]).map(|path| root.join(path));
    moves.filter(|path| path.exists()).map(watched);
    env::var("PLIMSOLL_COMMIT")
        .ok()
        .filter(|given| !given.is_empty())
        .or_else(|| git(&["rev-parse", "--short=10", "HEAD"]))
}

fn compile_front_end(root: &Path, out: &Path) -> Result<PathBuf> {
    println!("cargo::rerun-if-env-changed=PLIMSOLL_WEB_PROFILE");
    let usual = if env::var("PROFILE")? == "release" { "web" } else { "web-dev" };
    let profile = env::var("PLIMSOLL_WEB_PROFILE").unwrap_or_else(|_| usual.to_owned());
    ensure_target()?;

    // The outer build holds the lock on its own folder. This one lies beside the profiles
    // (OUT_DIR is PROFILE/build/CRATE/out), so that checks, tests and releases share it.
    let folder = out.ancestors().nth(4).unwrap_or(out).join("frontend");
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--package", "plimsoll-frontend", "--target", TARGET, "--profile", &profile])
        .current_dir(root)
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env("CARGO_ENCODED_RUSTFLAGS", "--cfg=erase_components")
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
    let printed = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    ensure!(
        Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir(),
        "this toolchain cannot build the front end: run `rustup target add {TARGET}`, or build with scripts/build"
    );
    Ok(())
}

fn watched(path: PathBuf) -> PathBuf {
    println!("cargo::rerun-if-changed={}", path.display());
    path
}
