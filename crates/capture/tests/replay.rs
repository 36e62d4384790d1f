//! Made-up kernel records of other machines, replayed on this one.

use pocketprof_capture::perf::{Format, Mmap, register_mask, sample_type as field};
use pocketprof_capture::{Capture, MappedFile, System};
use pocketprof_elf::{Arch, Endian, Identity, Machine};
use pocketprof_formats::Builder;
use pocketprof_profile::Profile;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

struct NoFiles;

impl System for NoFiles {
    fn open(&mut self, _: &Mmap) -> Option<MappedFile> {
        None
    }
}

enum Part<'a> {
    Half(u32),
    Word(u64),
    Text(&'a str),
}
use Part::{Half, Text, Word};

struct Kernel {
    machine: Machine,
    records: Vec<Vec<u8>>,
}

impl Kernel {
    fn mips(endian: Endian) -> Kernel {
        Kernel {
            machine: Machine { arch: Arch::Mips, is_64_bit: false, endian },
            records: Vec::new(),
        }
    }

    fn emit(&mut self, kind: u32, misc: u16, parts: &[Part]) {
        let number = |value: u64, length: usize| {
            let mut bytes = value.to_le_bytes()[..length].to_vec();
            if self.machine.endian == Endian::Big {
                bytes.reverse();
            }
            bytes
        };
        let encode = |part: &Part| match part {
            Half(value) => number((*value).into(), 4),
            Word(value) => number(*value, 8),
            Text(text) => [text.as_bytes(), &vec![0; 8 - text.len() % 8]].concat(),
        };
        let body: Vec<u8> = parts.iter().flat_map(encode).collect();
        let header =
            [number(kind.into(), 4), number(misc.into(), 2), number(body.len() as u64 + 8, 2)];
        self.records.push([header.concat(), body].concat());
    }

    fn map(&mut self, pid: u32, start: u64, size: u64, offset: u64, path: &str) {
        self.emit(1, 2, &[Half(pid), Half(pid), Word(start), Word(size), Word(offset), Text(path)]);
    }

    fn exec(&mut self, pid: u32, name: &str) {
        self.emit(3, 1 << 13, &[Half(pid), Half(pid), Text(name)]);
    }

    fn task(&mut self, kind: u32, pid: u32, parent: u32) {
        self.emit(kind, 0, &[Half(pid), Half(parent), Half(pid), Half(parent), Word(5)]);
    }

    fn sample(&mut self, pid: u32, pc: u32) {
        // MIPS extends the sign of its registers.
        let pc = pc as i32 as u64;
        let mut parts = vec![Word(pc), Half(pid), Half(pid), Word(9), Word(1), Word(pc)];
        parts.extend((1..register_mask(Arch::Mips).count_ones()).map(|_| Word(0x7000)));
        parts.extend([Word(16), Word(0), Word(0), Word(8)]);
        self.emit(9, 2, &parts);
    }

    fn replay(&self) -> Profile {
        let format = Format {
            endian: self.machine.endian,
            sample_type: field::IP
                | field::TID
                | field::TIME
                | field::REGS_USER
                | field::STACK_USER,
            register_mask: register_mask(self.machine.arch),
            sample_id_all: false,
            period: 1000,
        };
        let mut capture = Capture::new(self.machine, Identity::Unknown, NoFiles);
        let mut builder = Builder::default();
        for record in self.records.iter().filter_map(|bytes| format.parse(bytes)) {
            capture.record(&record, 0, &mut builder);
            if capture.is_full() {
                capture.new_epoch(&mut builder);
            }
        }
        builder.finish("test")
    }

    /// Each sample as `process path+offset`.
    fn leaves(&self) -> Vec<String> {
        let profile = self.replay();
        let describe = |sample: pocketprof_profile::Sample| {
            let leaf =
                profile.locations[profile.stacks.locations(sample.stack).next().unwrap().index()];
            let path = String::from_utf8_lossy(&profile.modules[leaf.module.index()].path);
            let process =
                &profile.processes[profile.threads[sample.thread.index()].process.index()];
            format!("{} {path}+{:#x}", process.name, leaf.offset.0)
        };
        profile.samples.iter().map(describe).collect()
    }
}

#[test]
fn the_sampled_byte_is_found_at_any_page_size_and_in_either_byte_order() {
    for endian in [Endian::Little, Endian::Big] {
        for page in [4 << 10, 16 << 10, 64 << 10] {
            let mut kernel = Kernel::mips(endian);
            let first_page = 0x1_7654 / page * page;
            kernel.exec(1, "app");
            kernel.map(1, 0x9000_0000 + first_page, 0x2_0000, first_page, "/lib (deleted)");
            kernel.sample(1, 0x9001_7654);
            assert_eq!(kernel.leaves(), ["app /lib+0x17654"]);
        }
    }
}

#[test]
fn forks_inherit_mappings_but_execs_and_reused_pids_do_not() {
    let mut kernel = Kernel::mips(Endian::Big);
    kernel.exec(1, "parent");
    kernel.map(1, 0x1000, 0x1000, 0, "/old");
    kernel.task(7, 2, 1);
    kernel.map(1, 0x1000, 0x1000, 0, "/new");
    kernel.sample(1, 0x1004);
    kernel.sample(2, 0x1004);
    kernel.exec(2, "other");
    kernel.sample(2, 0x1004);
    kernel.task(4, 2, 1);
    kernel.task(7, 2, 1);
    kernel.sample(2, 0x1004);
    let expected =
        ["parent /new+0x4", "parent /old+0x4", "other [unknown]+0x1004", "parent /new+0x4"];
    assert_eq!(kernel.leaves(), expected);
}

#[test]
fn full_tables_and_forgotten_modules_change_no_sample() {
    let mut kernel = Kernel::mips(Endian::Little);
    let mut expected = Vec::new();
    kernel.exec(1, "app");
    for library in 0..900 {
        kernel.map(1, 0x1000, 0x1000, 0, &format!("/{}", library % 700));
        for offset in (0..400).step_by(4) {
            kernel.sample(1, 0x1000 + offset);
            expected.push(format!("app /{}+{offset:#x}", library % 700));
        }
    }
    assert!(kernel.leaves() == expected);
    assert_eq!(kernel.replay().modules.len(), 700);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn records_in_any_order_and_with_any_bytes_give_a_sound_profile(
        steps in prop::collection::vec((0..5u8, 0..3u32, 0..3u32), 1..40),
        edits in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index, u8)>(), 0..20),
    ) {
        let mut kernel = Kernel::mips(Endian::Big);
        for (step, pid, other) in steps {
            match step {
                0 => kernel.exec(pid, "a"),
                1 => kernel.map(pid, 0x800 * u64::from(other), 0x1000, 0, "/a"),
                2 => kernel.task(7, pid, other),
                3 => kernel.task(4, pid, other),
                _ => kernel.sample(pid, 0x800 * other),
            }
        }
        for (record, byte, value) in edits {
            let record: &mut Vec<u8> = record.get_mut(&mut kernel.records);
*byte.get_mut(record) = value;
        }
        let profile = kernel.replay();
        for sample in profile.samples.iter() {
            let thread = &profile.threads[sample.thread.index()];
            prop_assert!(thread.name != "[damaged]" && profile.processes[thread.process.index()].name != "[damaged]");
        }
        prop_assert!(profile.modules.iter().all(|module| module.path != b"[damaged]"));
    }
}
