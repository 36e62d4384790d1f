//! The events that can drive sampling, by the names that perf gives them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventKind {
    pub name: &'static str,
    /// `type` and `config` of `perf_event_attr`.
    pub source: u32,
    pub config: u64,
}

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;

const fn event(name: &'static str, source: u32, config: u64) -> EventKind {
    EventKind { name, source, config }
}

impl EventKind {
    pub const CPU_CLOCK: EventKind = event("cpu-clock", SOFTWARE, 0);

    pub const ALL: [EventKind; 11] = [
        EventKind::CPU_CLOCK,
        event("task-clock", SOFTWARE, 1),
        event("page-faults", SOFTWARE, 2),
        event("context-switches", SOFTWARE, 3),
        event("cpu-migrations", SOFTWARE, 4),
        event("cycles", HARDWARE, 0),
        event("instructions", HARDWARE, 1),
        event("cache-references", HARDWARE, 2),
        event("cache-misses", HARDWARE, 3),
        event("branches", HARDWARE, 4),
        event("branch-misses", HARDWARE, 5),
    ];

    pub fn is_clock(self) -> bool {
        self.source == SOFTWARE && self.config <= 1
    }

    pub fn is_hardware(self) -> bool {
        self.source == HARDWARE
    }
}
