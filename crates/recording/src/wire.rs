//! Values as bytes: LEB128 numbers, and lists and text led by their length.

use alloc::{string::String, vec::Vec};

pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);

    /// Takes a value from the front of `input`.
    fn take(input: &mut &[u8]) -> Option<Self>;
}

impl Wire for u64 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    #[inline]
    fn take(input: &mut &[u8]) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *input.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }
}

/// Implements [`Wire`] by conversion to and from a type that has it.
macro_rules! wire_as {
    ($type:ty as $wire:ty, $to:expr, $from:expr) => {
        impl Wire for $type {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                let to: fn(&$type) -> $wire = $to;
                to(self).put(out);
            }

            #[inline]
            fn take(input: &mut &[u8]) -> Option<Self> {
                let from: fn($wire) -> Option<$type> = $from;
                from(Wire::take(input)?)
            }
        }
    };
}

/// Implements [`Wire`] for a struct as its fields in the order given.
macro_rules! wire_fields {
    ($type:ident { $($field:ident),* }) => {
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some($type { $($field: Wire::take(input)?),* })
            }
        }
    };
}

pub(crate) use {wire_as, wire_fields};

wire_as!(u32 as u64, |&n| n.into(), |n| n.try_into().ok());
wire_as!(u16 as u64, |&n| n.into(), |n| n.try_into().ok());
wire_as!(usize as u64, |&n| n as u64, |n| n.try_into().ok());
wire_as!(bool as u64, |&b| b.into(), |n| Some(n != 0));
// Zigzag, so that small differences of either sign stay short.
wire_as!(i64 as u64, |&n| ((n << 1) ^ (n >> 63)) as u64, |n| {
    Some((n >> 1) as i64 ^ -((n & 1) as i64))
});

impl Wire for u8 {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn take(input: &mut &[u8]) -> Option<u8> {
        input.split_off_first().copied()
    }
}

pub(crate) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    bytes.len().put(out);
    out.extend_from_slice(bytes);
}

pub(crate) fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::take(input)?;
    input.split_off(..length)
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), out);
    }

    fn take(input: &mut &[u8]) -> Option<String> {
        Some(String::from_utf8_lossy(take_bytes(input)?).into_owned())
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    /// The list grows only as items prove to be there.
    fn take(input: &mut &[u8]) -> Option<Vec<T>> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Option<T>> {
        Some(if bool::take(input)? { Some(T::take(input)?) } else { None })
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<(A, B)> {
        Some((A::take(input)?, B::take(input)?))
    }
}
