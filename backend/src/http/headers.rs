//! The security and caching headers that responses get by default, and the encodings that a request accepts.

use axum::http::{HeaderMap, HeaderName, header};

/// The Content-Security-Policy, up to the list of origins that may frame the page. A macro, so that `concat!` works.
macro_rules! policy_prefix {
    () => {
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors "
    };
}

/// Each of these is added to a response unless the handler has set it.
pub const DEFAULT_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, concat!(policy_prefix!(), "'none'")),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];

/// The Content-Security-Policy for a page that these origins may frame.
pub fn policy_with_frame_ancestors(origins: &[String]) -> String {
    format!("{}{}", policy_prefix!(), origins.join(" "))
}

pub fn accepts_encoding(request: &HeaderMap, encoding: &str) -> bool {
    let listed = request.get_all(header::ACCEPT_ENCODING).iter().filter_map(|value| value.to_str().ok());
    listed.flat_map(|value| value.split(',')).any(|entry| {
        let (name, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let is_refused = weight.trim().strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case(encoding) && !is_refused
    })
}
