//! Reads plan, snapshot and job files, in whichever encoding an editor or a shell saved them.

#[cfg(test)]
mod fuzz;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_shared::domain::Plan;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

/// The largest size after decompression. A snapshot of 10,000 nodes and 200,000 allocations is about a sixth of this.
const SIZE_LIMIT: u64 = 1 << 30;
const TOO_LARGE: &str = "is larger than 1 GiB, which is more than any cluster needs; check that it is the right file";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A kind of file that Plimsoll writes and can read back.
pub trait Document: DeserializeOwned {
    const NAME: &str;
    const FORMAT: u32;
    /// The command that creates such a file.
    const CREATED_BY: &str;
}

impl Document for Plan {
    const NAME: &str = "plan";
    const FORMAT: u32 = Plan::FORMAT;
    const CREATED_BY: &str = "plimsoll plan --json";
}

impl Document for Snapshot {
    const NAME: &str = "snapshot";
    const FORMAT: u32 = Snapshot::FORMAT;
    const CREATED_BY: &str = "plimsoll snapshot";
}

/// Reads and parses a file. The path `-` means standard input.
pub fn read<D: Document>(path: &Path) -> Result<D> {
    let bytes = read_up_to_limit(path);
    bytes.and_then(|bytes| parse(&bytes)).with_context(|| format!("cannot read the {} {}", D::NAME, path.display()))
}

/// Reads a text file that may have `limit` bytes as UTF-8.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    // UTF-16 takes up to twice as many bytes, and a byte-order mark.
    let most_bytes = 2 * limit + 2;
    let mut bytes = Vec::new();
    open(path)?.take(most_bytes as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= most_bytes, "it is larger than {} KiB", limit >> 10);
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is neither UTF-8 nor UTF-16; save it as UTF-8");
    Ok(text.into_owned())
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

pub fn parse<D: Document>(bytes: &[u8]) -> Result<D> {
    /// The fields that show which kind of document this is.
    #[derive(Deserialize)]
    struct Header<'a> {
        #[serde(borrow)]
        format: Option<&'a RawValue>,
        moves: Option<IgnoredAny>,
        nodes: Option<IgnoredAny>,
    }

    if bytes.starts_with(&GZIP_MAGIC) {
        let decompressed = decompress(bytes, SIZE_LIMIT)?;
        ensure!(!decompressed.starts_with(&GZIP_MAGIC), "it is gzipped twice; unpack it once");
        return parse(&decompressed);
    }
    let next_step = format!("make it again with `{}`", D::CREATED_BY);
    // `decode` switches to UTF-16 if there is a byte-order mark for it.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "it is neither UTF-8 nor UTF-16; {next_step}");
    ensure!(!text.trim().is_empty(), "it is empty; {next_step}");

    // Text that starts with a number fails with a type error first, so parse again to get the syntax error.
    let header =
        serde_json::from_str(&text).map_err(|error| serde_json::from_str::<IgnoredAny>(&text).err().unwrap_or(error));
    let number = |format: Option<&RawValue>| format?.get().parse::<u64>().ok();
    let kind = match header {
        Err(error) if error.is_eof() => bail!("it is cut short at line {}; {next_step}", error.line()),
        Err(error) if error.is_syntax() => bail!("it is not JSON ({error}); {next_step}"),
        Ok(Header { format, moves: Some(_), .. }) => Some((Plan::NAME, number(format))),
        Ok(Header { format, nodes: Some(_), .. }) => Some((Snapshot::NAME, number(format))),
        _ => None,
    };
    match kind {
        None => bail!("it is JSON, but not a {}; make one with `{}`", D::NAME, D::CREATED_BY),
        Some((name, _)) if name != D::NAME => {
            bail!("it is a {name}, not a {}; make one with `{}`", D::NAME, D::CREATED_BY)
        }
        Some((_, None)) => bail!("its `format` is not a whole number; {next_step}"),
        Some((_, Some(format))) if format > D::FORMAT.into() => {
            bail!("it has format {format}, and this release reads up to {}; upgrade Plimsoll", D::FORMAT)
        }
        Some(_) => serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text))
            .or_else(|error| bail!("it is damaged ({error}); {next_step}")),
    }
}

fn read_up_to_limit(path: &Path) -> Result<Vec<u8>> {
    let is_within_limit = |size| size <= SIZE_LIMIT;
    ensure!(path.metadata().map_or(true, |file| is_within_limit(file.len())), "it {TOO_LARGE}");
    // The size of a pipe is not known in advance.
    let mut bytes = Vec::new();
    open(path)?.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    ensure!(is_within_limit(bytes.len() as u64), "it {TOO_LARGE}");
    Ok(bytes)
}

/// Measures the data as a stream first, so that a small file that unpacks to too much takes no memory.
fn decompress(gzipped: &[u8], limit: u64) -> Result<Vec<u8>> {
    const DAMAGED: &str = "its gzip is damaged or cut short; copy it again, or make a new one";
    let size = io::copy(&mut MultiGzDecoder::new(gzipped).take(limit + 1), &mut io::sink()).context(DAMAGED)?;
    ensure!(size <= limit, "unpacked, it {TOO_LARGE}");
    let mut bytes = Vec::with_capacity(size as usize);
    MultiGzDecoder::new(gzipped).read_to_end(&mut bytes).context(DAMAGED)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use plimsoll_engine::plan::PlanOptions;
    use plimsoll_shared::domain::Method;
    use serde_json::{Value, json};

    use super::*;

    const PLAN: &str = include_str!("../fixtures/plan-1.json");

    fn parse_error<D: Document + std::fmt::Debug>(text: &str) -> String {
        format!("{:#}", parse::<D>(text.as_bytes()).unwrap_err())
    }

    #[test]
    fn a_plan_parses_the_same_in_every_encoding() {
        let plan: Plan = parse(PLAN.as_bytes()).unwrap();
        assert_eq!((plan.moves[0].label().as_str(), plan.moves[0].from.as_str()), ("shop/cache.cache[0]", "node-12"));
        assert!(!plan.uses(Method::StartFirst));

        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(PLAN.as_bytes()).unwrap();
        let with_bom = format!("\u{feff}{}", PLAN.replace('\n', "\r\n"));
        let saved = [
            utf16(&with_bom, u16::to_le_bytes),
            utf16(&with_bom, u16::to_be_bytes),
            with_bom.into_bytes(),
            gzip.finish().unwrap(),
        ];
        for bytes in saved {
            assert_eq!(parse::<Plan>(&bytes).unwrap(), plan);
        }
    }

    #[test]
    fn a_snapshot_of_format_one_loads_completely() {
        let cluster = parse::<Snapshot>(include_bytes!("../fixtures/snapshot-1.json.gz")).unwrap().into_cluster();
        assert_eq!((cluster.nodes.len(), cluster.jobs.len(), cluster.allocs().count()), (12, 2, 14));
        let plan = plimsoll_present::fixtures::plan(&cluster, &Default::default()).unwrap();
        assert_eq!((plan.before.covered, plan.after.covered, plan.moves[0].memory), (11, 12, 1332));
        let options = PlanOptions { method: Method::StartFirst, ..PlanOptions::default() };
        assert!(plimsoll_present::fixtures::plan(&cluster, &options).unwrap().uses(Method::StartFirst));
    }

    #[test]
    fn a_plan_and_a_snapshot_of_format_two_lose_no_field() {
        let plan = include_bytes!("../fixtures/plan-2.json");
        assert_eq!(json!(parse::<Plan>(plan).unwrap()), serde_json::from_slice::<Value>(plan).unwrap());
        let snapshot = include_bytes!("../fixtures/snapshot-2.json.gz");
        let stored: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&snapshot[..])).unwrap();
        assert_eq!(json!(parse::<Snapshot>(snapshot).unwrap()), stored);
    }

    #[test]
    fn a_gzip_that_unpacks_to_too_much_is_not_called_damaged() {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&[b' '; 1_000]).unwrap();
        let gzipped = gzip.finish().unwrap().repeat(8);
        assert_eq!(decompress(&gzipped, 8_000).unwrap().len(), 8_000);
        assert_eq!(format!("{:#}", decompress(&gzipped, 7_999).unwrap_err()), format!("unpacked, it {TOO_LARGE}"));
        assert!(decompress(&gzipped[..gzipped.len() - 1], 8_000).unwrap_err().to_string().contains("cut short"));
    }

    #[test]
    fn a_refusal_names_the_cause_and_the_next_step() {
        let errors = [
            parse_error::<Plan>(" \n"),
            parse_error::<Plan>(r#"{"format": 1, "moves": ["#),
            parse_error::<Plan>("One move frees capacity"),
            parse_error::<Plan>("3 moves free capacity"),
            parse_error::<Plan>(r#"{"jobs": []}"#),
            parse_error::<Plan>(r#"{"format": 3, "moves": []}"#),
            parse_error::<Plan>(r#"{"format": 1, "moves": [{"alloc": 7}]}"#),
            parse_error::<Plan>(r#"{"format": 1, "moves": []}"#),
            parse_error::<Snapshot>(PLAN),
            parse_error::<Plan>(r#"{"format": "1", "moves": []}"#),
        ];
        insta::assert_snapshot!(errors.join("\n"));
    }
}
