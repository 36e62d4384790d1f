//! Living processes and threads. One reaches the recording only when a sample hits it.

use crate::HashMap;
use crate::space::Space;
use alloc::{string::String, vec::Vec};
use pocketprof_recording::{Life, Process, ProcessId, Sink, Thread, ThreadId};

/// The kernel cuts names to this length.
const MAX_NAME_BYTES: usize = 15;

/// How far the recording knows a process or thread.
#[derive(Clone, Copy, Default, PartialEq)]
enum Told {
    #[default]
    Never,
    /// In an earlier epoch, or before a change.
    Once,
    Current,
}

impl Told {
    fn outdate(&mut self) {
        if *self == Told::Current {
            *self = Told::Once;
        }
    }
}

pub(crate) struct LiveProcess {
    pub id: ProcessId,
    pub space: Space,
    /// It has called `exec`, and the kernel may still be loading the new program.
    pub is_loading: bool,
    /// For stack copies: the recording knows `space` as it is now.
    pub is_space_told: bool,
    info: Process,
    tids: Vec<u32>,
    told: Told,
}

struct LiveThread {
    id: ThreadId,
    pid: u32,
    info: Thread,
    told: Told,
}

#[derive(Default)]
pub(crate) struct Tasks {
    processes: HashMap<u32, LiveProcess>,
    threads: HashMap<u32, LiveThread>,
    next_process: u32,
    next_thread: u32,
}

impl Tasks {
    pub fn processes(&self) -> impl Iterator<Item = (u32, &LiveProcess)> {
        self.processes.iter().map(|(&pid, process)| (pid, process))
    }

    #[inline]
    pub fn has_thread(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid)
    }

    pub fn unloaded_program(&self, pid: u32) -> Option<&str> {
        let process = self.processes.get(&pid)?;
        (process.is_loading && process.space.mappings().is_empty()).then_some(&process.info.name)
    }

    /// The process, which is made up if its start was not seen.
    #[inline]
    pub fn process(&mut self, pid: u32) -> &mut LiveProcess {
        self.processes.entry(pid).or_insert_with(|| {
            self.next_process += 1;
            LiveProcess {
                id: ProcessId(self.next_process - 1),
                space: Space::default(),
                is_loading: false,
                is_space_told: false,
                info: Process { pid, name: "[unknown]".into(), ..Process::default() },
                tids: Vec::new(),
                told: Told::Never,
            }
        })
    }

    #[inline]
    fn thread(&mut self, pid: u32, tid: u32, sink: &mut dyn Sink) -> &mut LiveThread {
        if self.threads.get(&tid).is_none_or(|thread| thread.pid != pid) {
            self.exit(tid, None, sink);
            let process = self.process(pid);
            process.tids.push(tid);
            let name = process.info.name.clone();
            let info = Thread { process: process.id, tid, name, life: Life::default() };
            let id = ThreadId(self.next_thread);
            self.next_thread += 1;
            self.threads.insert(tid, LiveThread { id, pid, info, told: Told::Never });
        }
        self.threads.get_mut(&tid).expect("inserted above")
    }

    /// Makes sure that `sink` knows the thread and its process as they are now.
    #[inline]
    pub fn sampled(&mut self, pid: u32, tid: u32, sink: &mut dyn Sink) -> ThreadId {
        let thread = self.thread(pid, tid, sink);
        let id = thread.id;
        if thread.told != Told::Current {
            thread.told = Told::Current;
            let info = thread.info.clone();
            let process = self.process(pid);
            if process.told != Told::Current {
                process.told = Told::Current;
                sink.process(process.id, &process.info);
            }
            sink.thread(id, &info);
        }
        id
    }

    pub fn fork(
        &mut self,
        child: (u32, u32),
        parent: (u32, u32),
        time_ns: u64,
        sink: &mut dyn Sink,
    ) {
        let ((pid, tid), (parent_pid, parent_tid)) = (child, parent);
        let life = Life { start_ns: Some(time_ns), end_ns: None };
        let name = self.threads.get(&parent_tid).map(|parent| parent.info.name.clone());
        // If an exit was lost, these numbers still stand for a dead thread.
        self.exit(tid, None, sink);
        if pid != parent_pid {
            self.end_process(pid, None, sink);
            let inherited = self.processes.get(&parent_pid);
            let inherited =
                inherited.map(|parent| (parent.space.clone(), parent.info.name.clone()));
            let process = self.process(pid);
            (process.info.parent_pid, process.info.life) = (parent_pid, life);
            if let Some(inherited) = inherited {
                (process.space, process.info.name) = inherited;
            }
        }
        let thread = self.thread(pid, tid, sink);
        thread.info.life = life;
        if let Some(name) = name {
            thread.info.name = name;
        }
    }

    pub fn exec(&mut self, pid: u32, time_ns: u64, sink: &mut dyn Sink) {
        let parent_pid = self.process(pid).info.parent_pid;
        self.end_process(pid, Some(time_ns), sink);
        let life = Life { start_ns: Some(time_ns), end_ns: None };
        let process = self.process(pid);
        (process.info.parent_pid, process.info.life) = (parent_pid, life);
        process.is_loading = true;
        self.thread(pid, pid, sink).info.life = life;
    }

    pub fn rename(&mut self, pid: u32, tid: u32, name: &[u8], sink: &mut dyn Sink) {
        let name = String::from_utf8_lossy(name).into_owned();
        let thread = self.thread(pid, tid, sink);
        thread.info.name = name.clone();
        if thread.told != Told::Never {
            sink.thread(thread.id, &thread.info);
        }
        if pid == tid {
            self.process(pid).rename(name, sink);
        }
    }

    pub fn exit(&mut self, tid: u32, time_ns: Option<u64>, sink: &mut dyn Sink) {
        let Some(mut thread) = self.threads.remove(&tid) else { return };
        thread.info.life.end_ns = time_ns;
        if thread.told != Told::Never {
            sink.thread(thread.id, &thread.info);
        }
        let tids = &mut self.process(thread.pid).tids;
        tids.retain(|&other| other != tid);
        if tids.is_empty() {
            self.end_process(thread.pid, time_ns, sink);
        }
    }

    pub fn end_process(&mut self, pid: u32, time_ns: Option<u64>, sink: &mut dyn Sink) {
        if let Some(&tid) = self.processes.get(&pid).and_then(|process| process.tids.first()) {
            for other in self.process(pid).tids.split_off(1) {
                self.exit(other, time_ns, sink);
            }
            // The last thread's exit comes back here.
            return self.exit(tid, time_ns, sink);
        }
        if let Some(mut process) = self.processes.remove(&pid).filter(|p| p.told != Told::Never) {
            process.info.life.end_ns = time_ns;
            sink.process(process.id, &process.info);
        }
    }

    pub fn new_epoch(&mut self) {
        for process in self.processes.values_mut() {
            process.told.outdate();
            process.is_space_told = false;
        }
        self.threads.values_mut().for_each(|thread| thread.told.outdate());
    }
}

impl LiveProcess {
    fn rename(&mut self, name: String, sink: &mut dyn Sink) {
        self.info.name = name;
        if self.told != Told::Never {
            sink.process(self.id, &self.info);
        }
    }

    /// Completes a name that the kernel cut, from the file name of the process's first mapping.
    pub fn complete_name(&mut self, path: &[u8], sink: &mut dyn Sink) {
        let file_name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let name = self.info.name.as_bytes();
        if self.space.mappings().is_empty()
            && name.len() == MAX_NAME_BYTES
            && file_name.starts_with(name)
        {
            self.rename(String::from_utf8_lossy(file_name).into_owned(), sink);
        }
    }
}
