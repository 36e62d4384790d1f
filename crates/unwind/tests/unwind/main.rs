//! The unwinder against assemblers, `readelf`, and programs that run under qemu-user.
//! `cargo xtask score` measures it on whole libraries.

mod arbitrary;
mod hard_cases;
mod stacks;
mod support;
mod tables;
