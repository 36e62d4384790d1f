//! Finds the files that ran, and names a profile's addresses from them.
//!
//! [`symbolize`] works on all modules in parallel. For each, `find` looks for files that provably
//! are the build that ran, and `from_files` asks their symbol tables, PLT and DWARF about all of the
//! module's addresses in one sorted batch.

mod claims;
mod compressed;
mod demangle;
mod dwarf;
mod dynamic;
mod elf_file;
mod find;
mod from_files;
mod function_bounds;
mod kernel;
mod module_names;
mod options;
mod perf_map;
mod plt;
mod stubs;
mod symbol_table;
mod symbolize;

pub use find::{
    CacheError, FileCache, FileFinder, ModulePaths, missing_debug_paths, missing_modules,
};
pub use options::SymbolOptions;
pub use symbolize::symbolize;
