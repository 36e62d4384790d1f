//! Whatever happens to a recording, each sample that is read is one that was written.

use pocketprof_elf::FileOffset;
use pocketprof_profile::*;
use pocketprof_recording::{Sink, StackInterner, Writer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::io::Write;

/// A sample with every id resolved. Frames are leaf first.
#[derive(Clone, Debug, PartialEq)]
struct Plain {
    time_ns: u64,
    tid: u32,
    cpu: u16,
    value: u64,
    frames: Vec<u64>,
}

/// Chunks of samples, each with whether it starts an epoch.
type Script = Vec<(bool, Vec<Plain>)>;

fn scripts() -> impl Strategy<Value = Script> {
    let offset = prop_oneof![4 => 0..6u64, 1 => any::<u64>()];
    let value = prop_oneof![Just(1000), any::<u64>()];
    let sample = (any::<u64>(), 1..4u32, 0..40u16, value, prop::collection::vec(offset, 0..6))
        .prop_map(|(time_ns, tid, cpu, value, frames)| Plain { time_ns, tid, cpu, value, frames });
    prop::collection::vec((any::<bool>(), prop::collection::vec(sample, 1..8)), 1..6)
}

/// The bytes, and where each chunk ends.
fn write(script: &Script) -> (Vec<u8>, Vec<usize>) {
    let mut writer = Writer::default();
    let (mut offsets, mut stacks, mut ends) = (Vec::new(), StackInterner::default(), Vec::new());
    for (index, (starts_epoch, samples)) in script.iter().enumerate() {
        if *starts_epoch || index == 0 {
            writer.epoch();
            offsets.clear();
            stacks.clear();
            writer.setup(&Setup { events: vec![Event::default()], ..Setup::default() });
            writer.module(ModuleId(7), &Module { path: b"/a\xff".into(), ..Module::default() });
            writer.process(ProcessId(5), &Process::default());
            for tid in 1..4 {
                writer.thread(
                    ThreadId(tid),
                    &Thread { process: ProcessId(5), tid, ..Thread::default() },
                );
            }
        }
        for sample in samples {
            let mut id_of = |&offset: &u64| {
                if !offsets.contains(&offset) {
                    offsets.push(offset);
                    let offset = FileOffset(offset);
                    writer.location(&Location {
                        module: ModuleId(7),
                        offset,
                        ..Location::default()
                    });
                }
                LocationId(offsets.iter().position(|&known| known == offset).unwrap() as u32)
            };
            let mut frames: Vec<LocationId> = sample.frames.iter().map(&mut id_of).collect();
            frames.reverse();
            let (stack, callees) = stacks.intern(StackEnd::Whole.root(), &frames, |_, _| {});
            let Plain { time_ns, cpu, value, .. } = *sample;
            let thread = ThreadId(sample.tid);
            writer.sample(&Sample { stack, thread, time_ns, cpu, event: 0, value }, callees);
        }
        writer.seal();
        ends.push(writer.output().len());
    }
    writer.ending(&Ending::default());
    (writer.finish(), ends)
}

/// Each sample, and whether all of it is known.
fn resolve(profile: &Profile) -> Vec<(Plain, bool)> {
    let resolve = |sample: Sample| {
        let locations: Vec<_> = profile
            .stacks
            .locations(sample.stack)
            .map(|id| profile.locations[id.index()])
            .collect();
        let tid = profile.threads[sample.thread.index()].tid;
        let is_known = profile.stacks.end(sample.stack) == StackEnd::Whole
            && locations.iter().all(|at| profile.modules[at.module.index()].path == b"/a\xff")
            && tid != 0;
        let frames = locations.iter().map(|at| at.offset.0).collect();
        (
            Plain { time_ns: sample.time_ns, tid, cpu: sample.cpu, value: sample.value, frames },
            is_known,
        )
    };
    profile.samples.iter().map(resolve).collect()
}

fn known(chunks: &[(bool, Vec<Plain>)]) -> Vec<(Plain, bool)> {
    chunks.iter().flat_map(|(_, samples)| samples).map(|sample| (sample.clone(), true)).collect()
}

fn read(bytes: &[u8]) -> Result<Profile, pocketprof_formats::Error> {
    pocketprof_formats::read(bytes)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 24, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_is_read_plain_or_gzipped(script in scripts()) {
        let (bytes, _) = write(&script);
        for bytes in [gzip(&bytes), bytes] {
            let profile = read(&bytes).unwrap();
            prop_assert_eq!(resolve(&profile), known(&script));
            prop_assert_eq!((profile.modules.len(), profile.warnings.len()), (1, 0));
        }
    }

    #[test]
    fn a_cut_at_any_byte_keeps_the_finished_chunks(script in scripts()) {
        let (bytes, ends) = write(&script);
        for cut in 8..bytes.len() {
            let profile = read(&bytes[..cut]).unwrap();
            prop_assert_eq!(resolve(&profile), known(&script[..ends.partition_point(|&end| end <= cut)]));
            prop_assert_eq!(profile.warnings.len(), 1);
        }
        let packed = gzip(&bytes);
        prop_assert_eq!(resolve(&read(&packed[..packed.len() - 12]).unwrap()), known(&script));
    }

    #[test]
    fn damage_at_any_byte_loses_one_chunk_and_changes_no_other(script in scripts(), flip in 1..=255u8) {
        let (bytes, ends) = write(&script);
        for at in 12..*ends.last().unwrap() {
            let mut damaged = bytes.clone();
            damaged[at] ^= flip;
            let lost = ends.partition_point(|&end| end <= at);
            let healed = (lost + 1..script.len()).find(|&next| script[next].0).unwrap_or(script.len());
            let (before, after) = (known(&script[..lost]), known(&script[healed..]));
            let between = known(&script[lost + 1..healed]);

            let profile = read(&damaged).unwrap();
            let found = resolve(&profile);
            prop_assert_eq!(found.len(), before.len() + between.len() + after.len());
            prop_assert!(found.starts_with(&before) && found.ends_with(&after));
            for (found, written) in found[before.len()..].iter().zip(&between) {
                prop_assert_eq!((found.0.time_ns, found.0.value), (written.0.time_ns, written.0.value));
                prop_assert!(!found.1 || found == written);
            }
            prop_assert_eq!(profile.warnings.len(), 1);
        }
    }

    /// Checksums stop random damage, so these chunks are changed inside and sealed again.
    #[test]
    fn nonsense_in_a_sound_chunk_gives_valid_ids(
        script in scripts(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 200),
    ) {
        let (bytes, ends) = write(&script);
        let size = u32::from_le_bytes(bytes[20..24].try_into().unwrap());
        let sound = lz4_flex::block::decompress(&bytes[32..ends[0]], size as usize).unwrap();
        for edits in edits.chunks(2) {
            let mut chunk = sound.clone();
            edits.iter().for_each(|(at, byte)| chunk[at.index(sound.len())] = *byte);
            let stored = lz4_flex::block::compress(&chunk);
            let mut file = bytes[..16].to_vec();
            file.extend([stored.len() as u32, size, crc32fast::hash(&stored)].map(u32::to_le_bytes).concat());
            let mut crc = crc32fast::Hasher::new_with_initial(1);
            crc.update(&file[12..]);
            file.extend([&crc.finalize().to_le_bytes(), &stored[..], &bytes[ends[0]..]].concat());
            if let Ok(profile) = read(&file) {
                prop_assert_eq!(resolve(&profile).len(), profile.samples.len());
                prop_assert!(profile.threads.iter().all(|it| it.process.index() < profile.processes.len()));
                prop_assert!(profile.samples.iter().all(|it| usize::from(it.event) < profile.setup.events.len()));
            }
        }
    }
}

#[test]
fn files_that_cannot_be_read_name_the_cause() {
    let sample = Plain { time_ns: 1, tid: 1, cpu: 0, value: 1, frames: vec![1] };
    let (bytes, _) = write(&vec![(true, vec![sample])]);
    let crlf: Vec<u8> =
        bytes.iter().flat_map(|&b| if b == b'\n' { vec![b'\r', b] } else { vec![b] }).collect();
    let newer = [&bytes[..8], &[2, 0, 0, 0], &[0; 40]].concat();
    let cases = [
        (&crlf[..], "binary mode"),
        (&newer, "newer pocketprof"),
        (&bytes.repeat(2), "joined"),
        (b"", "empty"),
        (b"\x7fELF", "a program"),
        (b"hello", "not a profile"),
    ];
    for (bytes, cause) in cases {
        let message = read(bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
