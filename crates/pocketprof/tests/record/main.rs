//! Records real programs on this machine's kernel, and reads the recordings as a user would.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod addresses;
mod faults;
mod peer;
mod processes;
mod sharing;
mod stacks;
mod support;
