//! The C code's `getenv`. The real one would race with `std::env::set_var`, which is safe before edition 2024.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Mutex, PoisonError};
use std::{env, ptr};

use crate::ffi::Text;

/// Each value that was ever read, since the caller is never heard to have finished with it.
static VALUES: Mutex<Vec<CString>> = Mutex::new(Vec::new());

#[no_mangle]
unsafe extern "C" fn imrust_getenv(name: Text) -> Text {
    // SAFETY: the C code names each variable by a literal.
    let name = OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes());
    let value = match env::var_os(name).and_then(|value| CString::new(value.into_vec()).ok()) {
        Some(value) => value,
        None => return ptr::null(),
    };
    let mut values = VALUES.lock().unwrap_or_else(PoisonError::into_inner);
    let index = values.iter().position(|known| *known == value).unwrap_or_else(|| {
        values.push(value);
        values.len() - 1
    });
    values[index].as_ptr()
}
