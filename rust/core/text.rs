//! The line endings of a text file.

use std::borrow::Cow;

/// Returns `text` with `\n` as every line ending, and without NUL, with which fixed-width exports pad.
pub fn normalize_line_endings(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut normalized, mut start) = (Vec::new(), 0);
    for index in memchr::memchr2_iter(b'\r', 0, text) {
        normalized.reserve(text.len() - start);
        normalized.extend_from_slice(&text[start..index]);
        start = index + 1;
        if text[index] == b'\r' && text.get(start) != Some(&b'\n') {
            normalized.push(b'\n');
        }
    }
    if start == 0 {
        return Cow::Borrowed(text);
    }
    normalized.extend_from_slice(&text[start..]);
    Cow::Owned(normalized)
}
