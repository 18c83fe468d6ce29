//! Structured events, sent through the ring into the daemon's logs.

use std::mem::MaybeUninit;
use std::ptr;

use crate::ffi::{self, Field};
use crate::text::Scratch;
use crate::Meter;

/// How much an event matters.
#[repr(i32)]
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    /// For finding a fault. The daemon leaves these out by default.
    Debug = -1,
    /// In the normal course of things.
    Info,
    /// Worth a look.
    Warn,
    /// Something failed.
    Error,
}

/// What a field of an event holds.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Text, which is copied.
    Text(&'a str),
    /// An integer.
    Integer(i64),
    /// Any other number.
    Number(f64),
}

/// What [`log!`](crate::log!) takes as a field: text, numbers and `bool`.
pub trait ToValue {
    /// The field's value.
    fn to_value(&self) -> Value<'_>;
}

macro_rules! to_value {
    ($($kind:ty),* => |$this:ident| $value:expr) => {
        $(impl ToValue for $kind {
            #[inline]
            fn to_value(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        })*
    };
}

to_value!(str, String => |text| Value::Text(text));
to_value!(bool => |truth| Value::Text(if *truth { "true" } else { "false" }));
to_value!(i64 => |integer| Value::Integer(*integer));
to_value!(i8, i16, i32, u8, u16, u32 => |integer| Value::Integer(i64::from(*integer)));
to_value!(u64, usize, isize => |wide| i64::try_from(*wide).map_or(Value::Number(*wide as f64), Value::Integer));
to_value!(f64 => |number| Value::Number(*number));
to_value!(f32 => |number| Value::Number(f64::from(*number)));

impl<T: ToValue + ?Sized> ToValue for &T {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

/// Logs an event. Below the daemon's log level, the fields are not evaluated.
///
/// ```
/// # let (meter, blocks) = (infermeter::Meter::open("m"), 12);
/// infermeter::log!(meter, Warn, "preempted", blocks = blocks, reason = "kv cache full");
///
/// let mut evaluated = false;
/// infermeter::log!(meter, Debug, "detail", cost = { evaluated = true; 1.5 });
/// assert!(!evaluated);
/// ```
#[macro_export]
macro_rules! log {
    ($meter:expr, $level:ident, $event:expr $(, $key:ident = $value:expr)* $(,)?) => {{
        let meter: &$crate::Meter = &$meter;
        if meter.log_enabled($crate::LogLevel::$level) {
            meter.log($crate::LogLevel::$level, $event, [$((stringify!($key), $crate::ToValue::to_value(&$value))),*]);
        }
    }};
}

fn field(scratch: &mut Scratch, key: &str, value: Value) -> Field {
    let is_left_out = key.is_empty();
    let key = scratch.copy(key);
    let (text, bits, kind) = match value {
        Value::Text(_) if is_left_out => (ptr::null(), 0, b's'), // its text is not to take the others' room
        Value::Text(text) => (scratch.copy(text), 0, b's'),
        Value::Integer(integer) => (ptr::null(), integer as u64, b'i'),
        Value::Number(number) => (ptr::null(), number.to_bits(), b'd'),
    };
    Field { key, text, bits, kind: kind.into() }
}

/// # Logs
impl Meter {
    /// Whether the daemon logs events of this level.
    #[inline]
    pub fn log_enabled(self, level: LogLevel) -> bool {
        unsafe { ffi::infermeter_log_enabled(self, level) }
    }

    /// What [`log!`](crate::log!) calls. Returns whether the event was written. Past 2,000 bytes it is cut, and the
    /// log says so.
    pub fn log<const FIELDS: usize>(self, level: LogLevel, event: &str, fields: [(&str, Value); FIELDS]) -> bool {
        let mut room = [MaybeUninit::uninit(); 4096];
        let mut scratch = Scratch::new(&mut room);
        let event = scratch.copy(event);
        let fields = fields.map(|(key, value)| field(&mut scratch, key, value));
        unsafe { ffi::infermeter_log(self, level, event, fields.as_ptr(), FIELDS) }
    }
}
