//! `--ssh`, `--adb` and `doctor`, against real dropbear and adbd on an emulated ARMv7 board.
#![cfg(target_os = "linux")]

mod adb;
mod bench;
mod doctor;
mod endings;
mod install;
mod names;
mod refusals;
mod streams;
