//! The agent on real kernels in QEMU, with its recordings read on the host.

#![cfg(target_os = "linux")]

mod agents;
mod limits;
mod load;
mod stacks;
