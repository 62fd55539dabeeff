//! Builds the front end and leaves its files in `OUT_DIR`, for `http::assets` to embed.

mod help;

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

/// The files in `style/`, in cascade order.
const STYLES: [&str; 21] = [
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
    "jobs.css",
    "node.css",
    "overview.css",
    "moves.css",
    "maintenance.css",
    "history.css",
    "help.css",
];

/// The files that the server embeds. A packaged crate has them prebuilt in `web/`, with the pages and the commit ID.
const ASSETS: [&str; 6] = ["app.js", "app_bg.wasm", "app.css", "boot.js", "help.js", "icon.svg"];
const PAGE: &str = "index.html";
const MANUAL: &str = "help.json";

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error:#}");
    }
}

fn build() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let prebuilt = package.join("web");
    let root = package.join("..");
    let commit = if prebuilt.is_dir() {
        for name in ASSETS.into_iter().chain([PAGE, MANUAL]) {
            fs::write(out.join(name), fs::read(watched(prebuilt.join(name)))?)?;
        }
        fs::read_to_string(prebuilt.join("commit")).ok()
    } else {
        assemble_front_end(&root, &out)?;
        // Only in a release, since every commit would otherwise rebuild the program.
        if is_release() { commit(&root) } else { None }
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

/// Writes a `.gz` and a `.br` beside the file, unless the file is unchanged since they were written.
fn compress(bytes: &[u8], path: &Path) -> Result<()> {
    let [gzip, brotli, source] = ["gz", "br", "compressed"].map(|suffix| path.with_added_extension(suffix));
    if fs::read(&source).is_ok_and(|before| before == bytes) {
        return Ok(());
    }
    let mut encoder = GzEncoder::new(fs::File::create(gzip)?, Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()?;
    // The highest quality takes a minute in a debug build, where this script is not optimised.
    let quality = if is_release() { 11 } else { 2 };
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
    for name in ["boot.js", "help.js", "icon.svg", PAGE] {
        fs::copy(watched(root.join("frontend/static").join(name)), out.join(name))?;
    }
    let template = fs::read_to_string(watched(root.join("frontend/static/help.html")))?;
    Ok(fs::write(out.join(MANUAL), serde_json::to_string(&help::pages(&watched(root.join("docs")), &template)?)?)?)
}

/// The ID of the commit being built. `PLIMSOLL_COMMIT` supplies it where the sources have no Git history.
fn commit(root: &Path) -> Option<String> {
    println!("cargo::rerun-if-env-changed=PLIMSOLL_COMMIT");
    let git = |arguments: &[&str]| {
        // Without this check, Git would answer for any repository that the sources were unpacked in.
        let mut git = root.join(".git").exists().then(|| Command::new("git"))?;
        let output = git.current_dir(root).args(arguments).output().ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    // This log changes with every commit, whereas HEAD itself changes only with the branch.
    let head_log = git(&["rev-parse", "--git-path", "logs/HEAD"]).map(|path| root.join(path));
    head_log.filter(|path| path.exists()).map(watched);
    env::var("PLIMSOLL_COMMIT")
        .ok()
        .filter(|given| !given.is_empty())
        .or_else(|| git(&["rev-parse", "--short=10", "HEAD"]))
}

fn compile_front_end(root: &Path, out: &Path) -> Result<PathBuf> {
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
    let output = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    ensure!(
        Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir(),
        "this toolchain cannot build the front end: run `rustup target add {TARGET}`, or build with scripts/build"
    );
    Ok(())
}

fn is_release() -> bool {
    env::var("PROFILE").is_ok_and(|profile| profile == "release")
}

/// Tells Cargo to run this script again when the path changes.
fn watched(path: PathBuf) -> PathBuf {
    println!("cargo::rerun-if-changed={}", path.display());
    path
}
