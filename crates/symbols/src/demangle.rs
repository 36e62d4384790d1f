//! From a linker's name to the one that a report shows.

use cpp_demangle::{DemangleOptions, DemangleWrite, ParseOptions};
use std::fmt;

/// Back-references let a short symbol expand without bound. Real names stay well below this.
const MAX_NAME_BYTES: usize = 1 << 16;

/// Steps of the demangler's recursion: about 50 nested templates, which expression libraries reach.
const MAX_DEPTH: u32 = 400;

/// What GCC, LLVM and BOLT append to a copy or a piece of a function, mostly with a number.
const CLONE_TAGS: [&str; 12] = [
    "cold",
    "warm",
    "org",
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

const RESPELLINGS: [(&str, &str); 5] = [
    // What is left of an empty parameter pack.
    (", >", ">"),
    (", , ", ", "),
    ("std::basic_istream<char, std::char_traits<char> >", "std::istream"),
    ("std::basic_iostream<char, std::char_traits<char> >", "std::iostream"),
    ("std::basic_ostream<char, std::char_traits<char> >", "std::ostream"),
];

const NUMBER_SUFFIXES: [(&str, &str); 5] = [
    ("unsigned int", "u"),
    ("long", "l"),
    ("unsigned long", "ul"),
    ("long long", "ll"),
    ("unsigned long long", "ull"),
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
        let (parsed, unparsed) = cpp_demangle::Symbol::with_tail_and_options(
            symbol,
            &ParseOptions::default().recursion_limit(MAX_DEPTH),
        )
        .ok()?;
        let mut options = DemangleOptions::new().no_return_type().recursion_limit(MAX_DEPTH);
        // Some return types are beyond the parser, but the name comes before them.
        let has_signature = self.signatures && unparsed.is_empty();
        if !has_signature {
            options = options.no_params();
        }
        let mut name = BoundedName(String::new());
        parsed.structured_demangle(&mut name, &options).ok()?;
        // The demangler leaves this on the members of local classes, such as lambdas.
        let plain = name.0.strip_suffix(" const").filter(|_| !has_signature);
        Some(as_binutils_spells(plain.unwrap_or(&name.0)))
    }
}

/// Makes names equal to those of perf and gdb, which are also shorter.
fn as_binutils_spells(name: &str) -> String {
    let mut name = name.to_owned();
    for (long, short) in RESPELLINGS {
        while name.contains(long) {
            name = name.replace(long, short);
        }
    }
    // `(unsigned int)8` becomes `8u`.
    let mut pieces = name.split('(');
    let mut spelled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let literal = piece.split_once(')').and_then(|(kind, rest)| {
            let suffix = NUMBER_SUFFIXES.iter().find(|known| known.0 == kind)?.1;
            let end =
                rest.find(|c: char| c != '-' && !c.is_ascii_digit()).filter(|&end| end > 0)?;
            Some([&rest[..end], suffix, &rest[end..]])
        });
        spelled.extend(literal.unwrap_or(["(", piece, ""]));
    }
    spelled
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
    fn deep_templates_are_demangled_and_endless_ones_are_left() {
        let nested = |depth| format!("_Z1fI{}i{}Evv", "1AI".repeat(depth), "E".repeat(depth));
        assert!(Spelling::default().display(&nested(40)).starts_with("f<A<A<"));
        assert!(!Spelling::default().display(&nested(100_000)).contains('<'));
    }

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
            ("_ZN9int_rangeILj3EEaSERKS0_", "int_range<3u>::operator="),
            ("_ZN7ManagerI8FunctionJEE5clearEv", "Manager<Function>::clear"),
            ("_ZNSi4readEPcl", "std::istream::read"),
            ("_ZZ3runlENKUllE_clEl", "run(long)::{lambda(long)#1}::operator()"),
            (
                "_Z10multiple_pILj1EljEN10if_nonpolyIT1_bXsr15poly_int_traitsIS1_E7is_polyEE4typeEv",
                "multiple_p<1u, long, unsigned int>",
            ),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ] {
            assert_eq!(Spelling::default().display(symbol), name);
        }
    }
}
