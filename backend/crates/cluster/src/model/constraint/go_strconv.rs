//! Parses booleans and floats the way Go's `strconv` does.

pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Parses a float. Unlike Rust, Go accepts `0x1p4` and `1_000`, and rejects an overflow and a signed NaN.
pub fn parse_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let magnitude = match unsigned.strip_prefix("0x") {
        // Go allows an underscore right after `0x`. A leading zero makes it pass the check for underscores.
        Some(digits) if digits.starts_with('_') => parse_hex_float(&without_underscores(&format!("0{digits}"), 16)?)?,
        Some(digits) => parse_hex_float(&without_underscores(digits, 16)?)?,
        None if unsigned.starts_with(['+', '-']) => return None,
        None => without_underscores(&unsigned, 10)?.parse().ok()?,
    };
    let overflowed = magnitude.is_infinite() && !unsigned.starts_with("inf");
    let signed_nan = magnitude.is_nan() && unsigned.len() < text.len();
    (!overflowed && !signed_nan).then_some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// Removes underscores. Returns `None` if one of them is not between two digits.
fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let is_digit = |c: char| c.is_digit(radix);
    let mut positions = text.match_indices('_').map(|(position, _)| position);
    positions
        .all(|at| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit))
        .then(|| text.replace('_', ""))
}

fn parse_hex_float(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = integer.chars().chain(fraction.chars()).peekable();
    digits.peek()?;
    let value = digits.try_fold(0.0, |value, digit| Some(value * 16.0 + f64::from(digit.to_digit(16)?)))?;
    let power = exponent.parse::<i32>().ok()?.saturating_sub(i32::try_from(4 * fraction.len()).ok()?);
    Some(if value == 0.0 { 0.0 } else { value * f64::from(power).exp2() })
}
