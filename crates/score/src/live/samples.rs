//! Each tool's samples, in one form.

use pocketprof_profile::{ModuleKind, Profile, StackEnd};

use super::calls::Frame;

pub enum Sample {
    KernelOnly,
    /// The frames are innermost first; `end` is the tool's own word on why there are no more.
    User {
        frames: Vec<Frame>,
        end: String,
    },
}

pub fn of_profile(profile: &Profile) -> Vec<Sample> {
    let user_frame = |id: pocketprof_profile::LocationId| {
        let location = profile.locations[id.index()];
        let kind = profile.modules[location.module.index()].kind;
        let is_user = !matches!(kind, ModuleKind::Kernel | ModuleKind::KernelModule);
        is_user.then(|| Frame::new(&profile.library_path(location.module), location.offset.0))
    };
    let sample = |stack| match profile.stacks.end(stack) {
        StackEnd::KernelOnly => Sample::KernelOnly,
        end => Sample::User {
            frames: profile.stacks.locations(stack).filter_map(user_frame).collect(),
            end: format!("{end:?}"),
        },
    };
    profile.samples.iter().map(|each| sample(each.stack)).collect()
}

/// Reads `perf script -F tid,ip,dso`: paragraphs of a thread id, then `offset (path)` lines.
/// With `dsoff`, they are `address (path+0xoffset)`.
pub fn of_perf_script(script: &str) -> Vec<Sample> {
    let sample = |paragraph: &str| {
        let lines =
            paragraph.lines().filter_map(|line| line.trim().strip_suffix(')')?.split_once(" ("));
        let (kernel, user): (Vec<_>, Vec<_>) =
            lines.partition(|(_, path)| path.starts_with("[kernel"));
        // perf marks the end of a cut stack with an address in no file.
        let frames = user.iter().filter(|(_, path)| !path.starts_with("[unknown]")).zip(0..);
        let frames: Vec<_> = frames
            .filter_map(|((offset, path), depth)| {
                let (path, offset) = path.split_once("+0x").unwrap_or((path, offset));
                // It takes one from return addresses, which may have had the Thumb bit.
                let offset = u64::from_str_radix(offset, 16).ok()? + u64::from(depth > 0);
                Some(Frame::new(path, offset & !1))
            })
            .collect();
        match frames.is_empty() && !kernel.is_empty() {
            true => Sample::KernelOnly,
            false => Sample::User { frames, end: "ends".into() },
        }
    };
    script.split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()).map(sample).collect()
}
