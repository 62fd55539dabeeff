//! Random identifiers that cannot be guessed.

/// Returns `N` random bytes from the operating system, in hexadecimal.
pub fn random_hex<const N: usize>() -> Result<String, getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}
