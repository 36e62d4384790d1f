//! Builds programs with real toolchains, and checks their names against binutils and LLVM.
#![cfg(target_os = "linux")]

mod addresses;
mod cache;
mod damage;
mod debug_files;
mod debuginfod;
mod dwarf;
mod finding;
mod recorded;
mod stubs;
mod tables;
mod workshop;
