//! The kernel that we run on. It may be 64-bit although this program is not.

use super::procfs;
use pocketprof_capture::perf::{KERNEL_PID, Mmap};
use pocketprof_elf::{Arch, Endian, Headers, Identity, Machine, RuntimeAddr};
use std::ffi::CStr;
use std::fs;

pub struct Kernel {
    pub machine: Machine,
    pub release: String,
    pub host_name: String,
}

impl Kernel {
    pub fn running() -> Kernel {
        // SAFETY: all zeros are a valid `utsname`, and `uname` leaves each field ended by a zero.
        let [machine, release, host_name] = unsafe {
            let mut name: libc::utsname = std::mem::zeroed();
            libc::uname(&mut name);
            [&name.machine, &name.release, &name.nodename]
                .map(|field| CStr::from_ptr(field.as_ptr()).to_string_lossy().into_owned())
        };
        // `linux32` makes `uname` lie. This file, where it exists, does not.
        let true_machine =
            Some(procfs::text("/proc/sys/kernel/arch")).filter(|name| !name.is_empty());
        Kernel { machine: machine_named(&true_machine.unwrap_or(machine)), release, host_name }
    }

    pub fn identity(&self) -> Identity {
        let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
        Headers::build_id_in_notes(&notes, self.machine.endian)
            .map_or(Identity::Unknown, Identity::BuildId)
    }
}

fn machine_named(name: &str) -> Machine {
    let (arch, is_64_bit) = match name.as_bytes() {
        b"x86_64" => (Arch::X86_64, true),
        [b'i', _, b'8', b'6'] => (Arch::X86, false),
        // `armv8l` is what an arm64 kernel tells 32-bit programs.
        _ if name.starts_with("aarch64") || name.starts_with("armv8") => (Arch::Aarch64, true),
        _ if name.starts_with("arm") => (Arch::Arm, false),
        _ if name.starts_with("mips") => (Arch::Mips, name.contains("64")),
        _ if name.starts_with("riscv") => (Arch::Riscv, name.contains("64")),
        _ => (Arch::Other(0), usize::BITS == 64),
    };
    Machine { arch, is_64_bit, endian: Endian::NATIVE }
}

/// Tells of the code that belongs to no process: kernel modules, and ARM's helper page.
pub fn shared_mappings(mut each: impl FnMut(Mmap)) {
    for line in procfs::text("/proc/modules").lines() {
        let fields: Vec<&str> = line.split(' ').collect();
        if let [name, size, _, _, _, address, ..] = fields[..]
            && let Ok(start @ 1..) = u64::from_str_radix(address.trim_start_matches("0x"), 16)
            && let Ok(size) = size.parse()
        {
            let (start, path) = (RuntimeAddr(start), format!("[{name}]"));
            each(Mmap { pid: KERNEL_PID, start, size, path: path.as_bytes(), ..Mmap::default() });
        }
    }
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    procfs::executable_mappings(KERNEL_PID, &maps)
        .filter(|map| map.path == b"[vectors]")
        .for_each(each);
}
