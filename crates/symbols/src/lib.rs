//! Finds the files that ran, and names a profile's addresses from them.

mod claims;
mod demangle;
mod elf_file;
mod options;
mod symbol_table;
mod symbolize;

pub use options::SymbolOptions;
pub use symbolize::symbolize;
