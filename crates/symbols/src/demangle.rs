//! From a linker's name to the one that a report shows.

use cpp_demangle::{DemangleOptions, DemangleWrite};
use std::fmt;

/// Back-references let a short symbol expand without bound. Real names stay well below this.
const MAX_NAME_BYTES: usize = 1 << 16;

/// What GCC and LLVM append to a copy or a piece of a function, mostly followed by a number.
const CLONE_TAGS: [&str; 10] = [
    "cold",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "localalias",
    "clone",
    "llvm",
    "__uniq",
    "specialized",
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Spelling {
    pub signatures: bool,
    /// Dots belong to the name, as in Go's `main.cold` or a JIT compiler's `app.part.1`.
    pub keep_dots: bool,
}

impl Spelling {
    pub fn display(self, symbol: &str) -> String {
        if let Some(target) = symbol.strip_suffix("@plt") {
            return self.display(target.trim_end_matches("@plt")) + "@plt";
        }
        let symbol = if self.keep_dots { symbol } else { without_clone_suffix(symbol) };
        self.demangle(symbol).unwrap_or_else(|| symbol.to_owned())
    }

    fn demangle(self, symbol: &str) -> Option<String> {
        if !is_mangled(symbol) {
            return None;
        }
        if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
            return Some(format!("{rust:#}"));
        }
        let mut options = DemangleOptions::new().no_return_type();
        if !self.signatures {
            options = options.no_params();
        }
        let mut name = BoundedName(String::new());
        cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
        // The demangler leaves these on the members of local classes, such as lambdas.
        if !self.signatures
            && let Some(plain) = name.0.strip_suffix(" const")
        {
            name.0.truncate(plain.len());
        }
        Some(name.0)
    }
}

pub fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z") || symbol.starts_with("_R")
}

/// `parse.isra.0.cold` is part of `parse`, and DWARF calls it that.
fn without_clone_suffix(symbol: &str) -> &str {
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_digit());
    let mut name = symbol;
    let mut rest = symbol;
    while let Some((before, word)) = rest.rsplit_once('.').filter(|split| !split.0.is_empty()) {
        // A bare number marks a nested or renamed function, but is part of `main._omp_fn.0`.
        if CLONE_TAGS.contains(&word) || (is_number(word) && !before.contains('.')) {
            name = before;
        } else if !is_number(word) {
            break;
        }
        rest = before;
    }
    name
}

struct BoundedName(String);

impl DemangleWrite for BoundedName {
    fn write_string(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain() {
        for (symbol, name) in [
            ("parse.isra.0.cold", "parse"),
            ("parse.constprop.3.part.12", "parse"),
            ("parse.llvm.8372615", "parse"),
            ("nested.0", "nested"),
            ("main._omp_fn.0", "main._omp_fn.0"),
            ("main._omp_fn.0.cold", "main._omp_fn.0"),
            (".cold", ".cold"),
            ("_Reset", "_Reset"),
            ("_ZN2ns5Class6methodEid.cold", "ns::Class::method"),
            ("_ZNK2ns5Class3getEv@plt", "ns::Class::get@plt"),
            ("_ZN12_GLOBAL__N_14spinEv", "(anonymous namespace)::spin"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ] {
            assert_eq!(Spelling::default().display(symbol), name);
        }
    }
}
