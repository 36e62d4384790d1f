//! Opens the very files that processes map, through their own root, and notes which were hit.

use super::jit::JitMaps;
use super::kallsyms::KernelNames;
use super::{procfs, sys};
use pocketprof_capture::perf::{KERNEL_PID, Mmap};
use pocketprof_capture::{MappedFile, System};
use pocketprof_elf::{FileOffset, Identity, Source};
use pocketprof_recording::{Module, ModuleId, ModuleKind};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::rc::{Rc, Weak};

/// Past this many, files that have no path any more are not kept for the host.
const MAX_HELD_FILES: usize = 256;
/// File times come from a clock that lags by up to one tick.
const FILE_CLOCK_SLACK_NS: i64 = 10_000_000;

type Version = [u64; 4];
/// A name, a length and whether a 32-bit process maps it.
type PageKey = (Vec<u8>, u64, bool);

struct OpenFile {
    file: File,
    size: u64,
}

impl Source for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        self.file.read_at(buffer, offset).unwrap_or(0)
    }
}

/// A file that samples hit.
pub struct HitFile {
    pub module: Module,
    /// Present if no path leads to it from here: it was deleted, or is in a container.
    held: Option<Rc<OpenFile>>,
}

impl HitFile {
    pub fn has_no_path(&self) -> bool {
        self.held.is_some()
    }

    /// The caller checks the content against the module's identity.
    pub fn open(&self) -> Option<File> {
        match &self.held {
            Some(held) => held.file.try_clone().ok(),
            None => open_regular(outermost_path(&self.module)).map(|(file, _)| file),
        }
    }
}

#[derive(Default)]
pub struct LiveSystem {
    pub kernel: KernelNames,
    pub jit: JitMaps,
    /// `None` if nobody will ask for the files.
    pub hit: Option<BTreeMap<Version, HitFile>>,
    open: BTreeMap<Version, Weak<OpenFile>>,
    kernel_pages: Vec<(PageKey, Rc<Vec<u8>>)>,
}

impl System for LiveSystem {
    fn open(&mut self, mapping: &Mmap) -> Option<MappedFile> {
        if mapping.path.starts_with(b"[") {
            return self.open_kernel_page(mapping);
        }
        let (file, metadata) = find_file(mapping)?;
        let version = version(&metadata);
        let outer_path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        let outer_path = outer_path.map(|path| path.into_os_string().into_vec());
        let outer_path = outer_path.filter(|path| !path.starts_with(mapping.plain_path()));

        let source = self.open.get(&version).and_then(Weak::upgrade).unwrap_or_else(|| {
            if self.open.len().is_multiple_of(64) {
                self.open.retain(|_, file| file.strong_count() > 0);
            }
            Rc::new(OpenFile { file, size: metadata.len() })
        });
        self.open.insert(version, Rc::downgrade(&source));
        Some(MappedFile { source, version, outer_path: outer_path.unwrap_or_default() })
    }

    fn module_hit(&mut self, id: ModuleId, module: &Module, pid: u32, file: Option<Version>) {
        match (module.kind, file, &mut self.hit) {
            (ModuleKind::Anonymous, ..) => self.jit.watch(id, pid),
            (ModuleKind::File, Some(file), Some(hit)) if module.identity != Identity::Unknown => {
                let at_path = fs::metadata(outermost_path(module));
                let is_lost = !at_path.is_ok_and(|metadata| version(&metadata) == file);
                let may_hold =
                    is_lost && hit.values().filter(|f| f.has_no_path()).count() < MAX_HELD_FILES;
                let held = self.open.get(&file).filter(|_| may_hold).and_then(Weak::upgrade);
                let hit = hit
                    .entry(file)
                    .or_insert_with(|| HitFile { module: module.clone(), held: None });
                hit.held = hit.held.take().or(held);
            }
            _ => {}
        }
    }

    fn code_is_inherited(&mut self, module: ModuleId, origin_pid: u32) {
        self.jit.inherit(module, origin_pid);
    }

    fn needs_symbol(&mut self, module: ModuleId, offset: FileOffset) {
        if !self.jit.want(module, offset) {
            self.kernel.want(module, offset);
        }
    }
}

impl LiveSystem {
    /// The kernel maps the same bytes into every process of one word size, so they are read once.
    fn open_kernel_page(&mut self, mapping: &Mmap) -> Option<MappedFile> {
        let key_of = |map: &Mmap| (map.path.to_vec(), map.size, map.start.0 <= u32::MAX.into());
        let key = key_of(mapping);
        let index =
            self.kernel_pages.iter().position(|(known, _)| *known == key).or_else(|| {
                // Our own copy is safe from a process that has ended or called `exec` since.
                let maps = fs::read("/proc/self/maps").unwrap_or_default();
                let own =
                    procfs::executable_mappings(KERNEL_PID, &maps).find(|own| key_of(own) == key);
                let bytes = match own {
                    Some(own) => own_memory(&own),
                    None => read_memory(mapping.pid, mapping.start.0, mapping.size)?,
                };
                self.kernel_pages.push((key, Rc::new(bytes)));
                Some(self.kernel_pages.len() - 1)
            })?;
        let source = self.kernel_pages[index].1.clone();
        Some(MappedFile { source, version: [index as u64; 4], outer_path: Vec::new() })
    }
}

/// No system call can read ARM's helper page, which lies above user space.
fn own_memory(mapping: &Mmap) -> Vec<u8> {
    // SAFETY: `/proc/self/maps` lists this range as the kernel's code for programs, which is
    // readable, never changes, and stays mapped for the life of the process.
    unsafe {
        std::slice::from_raw_parts(mapping.start.0 as usize as *const u8, mapping.size as usize)
    }
    .into()
}

pub fn read_memory(pid: u32, address: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size.min(1 << 20) as usize];
    let count = File::open(format!("/proc/{pid}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    bytes.truncate(count);
    Some(bytes)
}

fn outermost_path(module: &Module) -> &Path {
    let path = if module.outer_path.is_empty() { &module.path } else { &module.outer_path };
    Path::new(OsStr::from_bytes(path))
}

fn version(metadata: &Metadata) -> Version {
    [metadata.dev(), metadata.ino(), metadata.len(), modified_ns(metadata) as u64]
}

fn modified_ns(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec())
}

/// Never opens a device or a FIFO: that can block, or have effects.
pub fn open_regular(path: &Path) -> Option<(File, Metadata)> {
    fs::metadata(path).ok().filter(Metadata::is_file)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
    let metadata = file.metadata().ok().filter(Metadata::is_file)?;
    Some((file, metadata))
}

/// By now the process may have ended or mapped something else, and the path may name another file.
fn find_file(mapping: &Mmap) -> Option<(File, Metadata)> {
    let Mmap { pid, start, size, .. } = *mapping;
    let now_ns = sys::clock_ns(libc::CLOCK_REALTIME) as i64;
    let mapped_ns = mapping.time_ns.map(|then| now_ns - sys::now_ns().saturating_sub(then) as i64);
    // A time in the future only shows a board whose clock was never set.
    let is_since_mapping = |ns| mapped_ns.is_some_and(|mapped| (mapped + 1..=now_ns).contains(&ns));

    let in_root = [format!("/proc/{pid}/root").as_bytes(), mapping.plain_path()].concat();
    let places = [
        &in_root[..],
        mapping.plain_path(),
        &format!("/proc/{pid}/map_files/{:x}-{:x}", start.0, start.0.wrapping_add(size))
            .into_bytes(),
        &format!("/proc/{pid}/exe").into_bytes(),
    ];
    let open = |place: &[u8]| {
        let found = open_regular(Path::new(OsStr::from_bytes(place)));
        found.filter(|(_, metadata)| !is_since_mapping(modified_ns(metadata)))
    };
    // Device numbers are not compared: btrfs and overlayfs report others to `stat`.
    let is_same_inode = |(_, metadata): &(File, Metadata)| {
        mapping.inode.is_some_and(|inode| inode.number == metadata.ino())
    };
    places.iter().find_map(|place| open(place).filter(is_same_inode)).or_else(|| {
        // Old kernels give no inode, and overlayfs can give another. Then take the file in the
        // process's own root, unless it lost its name or changed since.
        let changed_ns = |metadata: &Metadata| {
            metadata.ctime().saturating_mul(1_000_000_000)
                + metadata.ctime_nsec()
                + FILE_CLOCK_SLACK_NS
        };
        let found =
            open(&in_root).or_else(|| open(mapping.path).filter(|_| mapping.inode.is_none()));
        found.filter(|(_, metadata)| {
            mapping.path == mapping.plain_path() && !is_since_mapping(changed_ns(metadata))
        })
    })
}
