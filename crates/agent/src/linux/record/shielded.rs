//! Programs that lose our events as they start: the kernel shields one that is set-uid or set-gid,
//! has capabilities, or may not be read. Root can open events for it anew.

use super::recorder::Recorder;
use super::start::attach_to;
use crate::linux::procfs;

/// Each keeps descriptors to the end, which must not run out.
const MAX_ATTACHED: u32 = 64;
const MAX_NOTES: usize = 8;

#[derive(Default)]
pub struct Shielded {
    attached: u32,
}

impl Shielded {
    pub fn follow(&mut self, recorder: &mut Recorder) {
        while let Some((pid, name)) = recorder.shielded.pop() {
            if self.attached < MAX_ATTACHED && attach_to(recorder, pid).is_ok() {
                self.attached += 1;
                recorder.sampler.sample_added_threads();
                continue;
            }
            // SAFETY: the call takes nothing and cannot fail.
            let is_root = unsafe { libc::geteuid() } == 0;
            let was_too_brief = is_root && procfs::living_thread(pid).is_none();
            let note = format!(
                "{name:?} and its children were not recorded: the kernel shields a program that \
                 is set-uid or unreadable. Record as root, or record a plain copy."
            );
            let notes = &mut recorder.setup.notes;
            if !was_too_brief && notes.len() < MAX_NOTES && !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
}
