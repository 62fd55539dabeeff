//! Builds the front end and leaves its files in `OUT_DIR`, for `http::assets` to embed.

mod help;
mod wasm;

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use brotli::enc::BrotliEncoderParams;
use flate2::Compression;
use flate2::write::GzEncoder;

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

const STATIC_ASSETS: [&str; 3] = ["boot.js", "help.js", "icon.svg"];
const PAGE: &str = "index.html";
const MANUAL: &str = "help.json";

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error:#}");
    }
}

/// The front end is the folder `assets`, the page and the manual. A packaged crate has them prebuilt in `web/`, with
/// the commit ID.
fn build() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let prebuilt = package.join("web");
    let root = package.join("..");
    let (assets, commit) = if prebuilt.is_dir() {
        for name in [PAGE, MANUAL] {
            fs::write(out.join(name), fs::read(watched(prebuilt.join(name)))?)?;
        }
        (watched(prebuilt.join("assets")), fs::read_to_string(prebuilt.join("commit")).ok())
    } else {
        // Only in a release, since every commit would otherwise rebuild the program.
        (assemble_front_end(&root, &out)?, if is_release() { commit(&root) } else { None })
    };
    println!("cargo::rustc-env=PLIMSOLL_COMMIT={}", commit.as_deref().map_or("unknown commit", str::trim));

    let mut names = fs::read_dir(&assets)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
    names.sort();
    let mut build = DefaultHasher::new();
    for name in &names {
        let bytes = fs::read(assets.join(name))?;
        build.write(&bytes);
        compress(&bytes, &out.join(name)).with_context(|| format!("cannot compress {}", name.display()))?;
    }
    println!("cargo::rustc-env=PLIMSOLL_BUILD={:016x}", build.finish());
    Ok(fs::write(out.join("assets.rs"), format!("assets!{names:?}"))?)
}

/// Writes `PATH.gz` and `PATH.br`, unless they were last written from the same bytes.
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

/// Returns the folder of assets.
fn assemble_front_end(root: &Path, out: &Path) -> Result<PathBuf> {
    let assets = out.join("assets");
    // An earlier build may have split the front end into other modules.
    _ = fs::remove_dir_all(&assets);
    fs::create_dir(&assets)?;
    wasm::build(root, out, &assets)?;

    let mut style = String::new();
    for name in STYLES {
        style += &fs::read_to_string(watched(root.join("style").join(name)))?;
    }
    fs::write(assets.join("app.css"), style)?;
    let static_file = |name| watched(root.join("frontend/static").join(name));
    for name in STATIC_ASSETS {
        fs::copy(static_file(name), assets.join(name))?;
    }
    fs::copy(static_file(PAGE), out.join(PAGE))?;
    let template = fs::read_to_string(static_file("help.html"))?;
    fs::write(out.join(MANUAL), serde_json::to_string(&help::pages(&watched(root.join("docs")), &template)?)?)?;
    Ok(assets)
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

fn is_release() -> bool {
    env::var("PROFILE").is_ok_and(|profile| profile == "release")
}

/// Tells Cargo to run this script again when the path changes.
fn watched(path: PathBuf) -> PathBuf {
    println!("cargo::rerun-if-changed={}", path.display());
    path
}
