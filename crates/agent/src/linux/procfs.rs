//! What `/proc` and `/sys` say about processes and CPUs.

use pocketprof_capture::perf::{Inode, Mmap};
use pocketprof_elf::{FileOffset, RuntimeAddr};
use std::fs;

/// A small file's text without its line end; empty if it cannot be read.
pub fn text(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).trim_end_matches('\n').into()
}

pub fn kernel_setting(name: &str) -> Option<i64> {
    text(&format!("/proc/sys/kernel/{name}")).parse().ok()
}

/// The value after `name:` in a file such as `/proc/PID/status`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

pub fn status(pid: u32) -> String {
    text(&format!("/proc/{pid}/status"))
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn pids() -> Vec<u32> {
    numbered_entries("/proc")
}

pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub struct Stat {
    pub name: String,
    pub is_dead: bool,
    pub parent_pid: u32,
    /// Clock ticks from boot.
    pub start_ticks: u64,
}

pub fn stat(pid: u32, tid: u32) -> Option<Stat> {
    let line = text(&format!("/proc/{pid}/task/{tid}/stat"));
    let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
    let parent_pid = rest.split(' ').nth(1)?.parse().ok()?;
    let start_ticks = rest.split(' ').nth(19)?.parse().ok()?;
    Some(Stat { name: name.into(), is_dead: rest.starts_with(['Z', 'X']), parent_pid, start_ticks })
}

/// A thread of the process that has not ended: the main one can end before the others.
pub fn living_thread(pid: u32) -> Option<u32> {
    let is_living = |&tid: &u32| stat(pid, tid).is_some_and(|stat| !stat.is_dead);
    Some(pid).filter(is_living).or_else(|| threads(pid).into_iter().find(is_living))
}

/// The executable mappings in the text of `/proc/PID/maps`.
pub fn executable_mappings(pid: u32, maps: &[u8]) -> impl Iterator<Item = Mmap<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let (start, end) = next()?.split_once('-')?;
        next().filter(|permissions| permissions.contains('x'))?;
        let (offset, (major, minor), number) = (next()?, next()?.split_once(':')?, next()?);
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let device = (hex(major)? as u32, hex(minor)? as u32);
        Some(Mmap {
            pid,
            start: RuntimeAddr(hex(start)?),
            size: hex(end)?.checked_sub(hex(start)?)?,
            offset: FileOffset(hex(offset)?),
            inode: Some(Inode { device, number: number.parse().ok()? }),
            path: fields.next().unwrap_or_default().trim_ascii_start(),
            time_ns: None,
        })
    })
}

/// Every CPU that the kernel could bring on line, or the first few if `/sys` does not say.
pub fn present_cpus() -> Vec<u32> {
    let listed = parse_cpu_list(&text("/sys/devices/system/cpu/present"));
    listed.unwrap_or_else(|| {
        let stat = text("/proc/stat");
        let cpus = stat
            .lines()
            .filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok());
        (0..=cpus.max().unwrap_or(0)).collect()
    })
}

/// A list such as `0,2-3`.
fn parse_cpu_list(list: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_have_gaps() {
        assert_eq!(parse_cpu_list("0,2-3,7"), Some(vec![0, 2, 3, 7]));
        assert_eq!(parse_cpu_list(""), None);
    }

    #[test]
    fn mappings_keep_odd_paths_and_skip_data() {
        let maps = b"1000-3000 r-xp 00002000 fe:01 77     /a b/\xff (deleted)\n\
                     3000-4000 rw-p 00000000 00:00 0 \n\
                     5000-6000 rwxp 00000000 00:00 0\n";
        let found: Vec<_> = executable_mappings(9, maps).collect();
        assert_eq!(found.len(), 2);
        assert_eq!((found[0].start.0, found[0].size, found[0].offset.0), (0x1000, 0x2000, 0x2000));
        assert_eq!(found[0].inode, Some(Inode { device: (0xfe, 1), number: 77 }));
        assert_eq!((found[0].plain_path(), found[1].path), (&b"/a b/\xff"[..], &b""[..]));
    }
}
