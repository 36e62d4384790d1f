//! The witness for live stacks: who really calls what, when the same job runs under qemu-user.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use pocketprof_lab::cache;
use pocketprof_lab::process::Run;

use crate::qemu::{Launch, Mapping};

const PLUGIN: &str = include_str!("../../programs/calls.c");
/// QEMU's blocks hold at most 512 instructions.
const MAX_BLOCK_BYTES: u64 = 2048;

/// A place in a file, which is known by the last part of its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub file: String,
    pub offset: u64,
}

impl Frame {
    pub fn new(path: &str, offset: u64) -> Frame {
        Frame { file: path.rsplit('/').next().unwrap_or(path).into(), offset }
    }
}

/// The return addresses under which a block ran; `None` stands for the outermost frame.
type Callers = HashSet<Option<Frame>>;

/// By file, then by the block's start and end.
pub struct Calls(HashMap<String, BTreeMap<(u64, u64), Callers>>);

impl Calls {
    pub fn observe(name: &str, mut launch: Launch) -> Result<Calls> {
        let plugin = cache::entry("score-plugin", PLUGIN, |folder| {
            fs::write(folder.join("calls.c"), PLUGIN)?;
            let mut cc = Command::new("cc");
            cc.current_dir(folder)
                .args(["-O2", "-shared", "-fPIC", "-o", "calls.so", "calls.c"])
                .run()
        })?;
        let recipe = (PLUGIN, format!("{:?}", launch.qemu));
        let folder = cache::entry(&format!("score-calls-{name}"), recipe, |folder| {
            let [plugin, out] = [plugin.join("calls.so"), folder.join("calls")];
            launch.qemu.env("QEMU_PLUGIN", format!("{},out={}", plugin.display(), out.display()));
            launch.qemu.stdout(Stdio::null()).run()
        })?;
        Calls::read(&folder.join("calls"), launch.guest_base).context("cannot read the calls")
    }

    fn read(path: &Path, guest_base: u64) -> Result<Calls> {
        let text = fs::read_to_string(path)?;
        let mappings = Mapping::parse_all(&text, guest_base);
        let frame = |address| {
            let mapping = mappings.iter().find(|mapping| mapping.addresses.contains(&address))?;
            Some(Frame::new(mapping.path.to_str()?, mapping.offset_of(address)))
        };
        let mut files = HashMap::<_, BTreeMap<_, Callers>>::new();
        for line in text.lines().take_while(|line| !line.contains('-')) {
            let numbers = line.split(' ').map(|digits| u64::from_str_radix(digits, 16));
            let [start, end, caller] = numbers.collect::<Result<Vec<_>, _>>()?[..] else {
                continue;
            };
            if let Some(Frame { file, offset }) = frame(start)
                && (caller == 0 || frame(caller).is_some())
            {
                let block = files.entry(file).or_default().entry((offset, offset + end - start));
                block.or_default().insert(frame(caller));
            }
        }
        Ok(Calls(files))
    }

    /// Whether the code at `callee` ever ran under `caller`. `None` if it never ran at all.
    pub fn confirms(&self, callee: &Frame, caller: Option<&Frame>) -> Option<bool> {
        let at = callee.offset;
        let near =
            self.0.get(&callee.file)?.range((at.saturating_sub(MAX_BLOCK_BYTES), 0)..(at + 1, 0));
        let blocks = near.filter(|((_, end), _)| at < *end);
        blocks.map(|(_, callers)| callers.contains(&caller.cloned())).max()
    }
}
