//! Text for the C code, which ends it at a NUL. One inside it becomes U+FFFD, so that nothing after it is lost.

use std::ffi::{CStr, CString};
use std::mem::{self, MaybeUninit};
use std::ptr;

use crate::ffi::{Labels, Text};

const REPLACEMENT: &str = "\u{fffd}";

/// For the slow paths.
pub fn owned(text: &str) -> CString {
    CString::new(text.replace('\0', REPLACEMENT)).unwrap_or_default()
}

/// For the slow paths. The pointer lasts for the call.
pub fn with_labels<T>(labels: &[(&str, &str)], call: impl FnOnce(Labels) -> T) -> T {
    let texts: Vec<CString> = labels.iter().flat_map(|(key, value)| [owned(key), owned(value)]).collect();
    let pointers: Vec<Text> = texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
    call(pointers.as_ptr())
}

/// # Safety
///
/// `text` is null or one of the C code's literals.
pub unsafe fn literal(text: Text) -> Option<&'static str> {
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str().unwrap_or_default())
}

/// Room on the stack, for the calls that may not allocate. A caller gives it more than the C code will take, so
/// that it is the C code that cuts a text, and says so.
pub struct Scratch<'a> {
    free: &'a mut [MaybeUninit<u8>],
}

impl<'a> Scratch<'a> {
    pub fn new(room: &'a mut [MaybeUninit<u8>]) -> Self {
        Scratch { free: room }
    }

    /// A copy of as much of the text as fits, which lasts as long as the room.
    pub fn copy(&mut self, text: &str) -> Text {
        let most = match self.free.len().checked_sub(1) {
            Some(most) => most,
            None => return "\0".as_ptr().cast(),
        };
        let mut length = 0;
        for byte in text.bytes() {
            let own = [byte];
            let bytes = if byte == 0 { REPLACEMENT.as_bytes() } else { &own };
            if length + bytes.len() > most {
                break;
            }
            for &byte in bytes {
                self.free[length].write(byte);
                length += 1;
            }
        }
        self.free[length].write(0);
        let (copy, free) = mem::take(&mut self.free).split_at_mut(length + 1);
        self.free = free;
        copy.as_ptr().cast()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copies(room: usize, texts: &[&str]) -> Vec<Vec<u8>> {
        let mut bytes = vec![MaybeUninit::new(0xff); room];
        let mut scratch = Scratch::new(&mut bytes);
        let pointers: Vec<Text> = texts.iter().map(|text| scratch.copy(text)).collect();
        pointers.iter().map(|&text| unsafe { CStr::from_ptr(text) }.to_bytes().to_vec()).collect()
    }

    #[test]
    fn a_nul_is_replaced_and_what_follows_it_stays() {
        assert_eq!(copies(16, &["a\0b", "c"]), ["a\u{fffd}b".as_bytes(), b"c"]);
        assert_eq!(owned("a\0b").to_str(), Ok("a\u{fffd}b"));
    }

    #[test]
    fn texts_are_cut_to_the_room_and_then_empty() {
        assert_eq!(copies(7, &["abc", "defg", "h"]), [&b"abc"[..], b"de", b""]);
        assert_eq!(copies(4, &["a\0"]), [b"a"]);
        assert_eq!(copies(0, &["a"]), [b""]);
    }
}
