//! Copies the files that samples hit from the device into the cache, so that a report has names.

use super::interrupts;
use super::link::Link;
use pocketprof_agent::link::{BLOCK_BYTES, Frame, Kind, unpack};
use pocketprof_agent::text::{bytes, count};
use pocketprof_profile::Module;
use pocketprof_symbols::{FileCache, SymbolOptions, missing_debug_paths, missing_modules};
use std::io::{self, Cursor, Read};
use std::time::Instant;

/// Blocks are asked for this far ahead of their arrival. That keeps a distant link full, and is
/// about how long a slow one takes to fall quiet after Ctrl-C.
const AHEAD_MS: u64 = 1000;
const MIN_BLOCKS_AHEAD: u64 = 2;
const MAX_BLOCKS_AHEAD: u64 = 64;
const PROGRESS_EVERY_MS: u64 = 100;

/// `hit` has each module with the size of its file on the device.
pub fn missing_files(link: &mut Link, hit: Vec<(Module, u64)>) {
    let Some(cache) = FileCache::open_default() else {
        return link.say("no files were fetched for names: set POCKETPROF_CACHE to a folder");
    };
    let options = SymbolOptions::default();
    let (modules, sizes): (Vec<Module>, Vec<u64>) = hit.into_iter().unzip();
    let missing = missing_modules(&modules, &options);
    let cached_size = |index: usize| Some(cache.find(&modules[index])?.metadata().ok()?.len());
    let is_wanted = |&index: &usize| match cached_size(index) {
        // Stripping keeps a file's identity, and the device may have the unstripped one by now.
        Some(size) => size < sizes[index],
        None => missing.contains(&index),
    };
    let mut wanted: Vec<usize> = (0..modules.len()).filter(is_wanted).collect();
    // Whoever loses patience gets as many files as could be had.
    wanted.sort_by_key(|&index| sizes[index]);

    let mut fetcher = Fetcher::new(link);
    if !wanted.is_empty() {
        let size = wanted.iter().fold(0u64, |sum, &index| sum.saturating_add(sizes[index]));
        fetcher.announce(&count(wanted.len() as u64, "file"), size);
    }
    for index in wanted {
        let module = &modules[index];
        let fault = match fetcher.open(Frame::of(Kind::OpenHit, &index)) {
            Some((_, size)) => {
                cache.store(module, fetcher.download(size)).err().map(|e| e.to_string())
            }
            None => Some("the device no longer has it".into()),
        };
        fetcher.complain(&module.path, fault);
    }
    for module in &modules {
        let mut paths = missing_debug_paths(module, &options);
        while !paths.is_empty()
            && let Some((index, size)) = fetcher.open(Frame::of(Kind::OpenFirst, &paths))
            && let Some(path) = paths.drain(..paths.len().min(index.saturating_add(1))).next_back()
        {
            fetcher.announce(&String::from_utf8_lossy(&path), size);
            let Err(fault) = cache.store_debug(module, fetcher.download(size)) else { break };
            fetcher.complain(&path, Some(fault.to_string()));
        }
    }
    if fetcher.is_cancelled() {
        link.say("stopped fetching; the recording is whole, and --sysroot supplies missing names");
    }
}

struct Fetcher<'a> {
    link: &'a mut Link,
    interrupts_before: u32,
    start: Instant,
    announced_bytes: u64,
    received_bytes: u64,
    next_progress_ms: u64,
}

impl<'a> Fetcher<'a> {
    fn new(link: &'a mut Link) -> Fetcher<'a> {
        let (interrupts_before, start) = (interrupts::count(), Instant::now());
        Fetcher {
            link,
            interrupts_before,
            start,
            announced_bytes: 0,
            received_bytes: 0,
            next_progress_ms: 0,
        }
    }

    fn is_cancelled(&self) -> bool {
        interrupts::count() > self.interrupts_before
    }

    fn goes_on(&self) -> bool {
        self.link.is_up() && !self.is_cancelled()
    }

    fn announce(&mut self, what: &str, size: u64) {
        self.announced_bytes = self.announced_bytes.saturating_add(size);
        self.link.inform(&format!("fetching {what} ({}) for names; Ctrl-C skips", bytes(size)));
    }

    fn complain(&mut self, path: &[u8], fault: Option<String>) {
        if let Some(fault) = fault.filter(|_| self.goes_on()) {
            self.link.say(&format!("cannot fetch {}: {fault}", String::from_utf8_lossy(path)));
        }
    }

    /// Which file the agent opened, and its size.
    fn open(&mut self, request: Frame) -> Option<(usize, u64)> {
        self.goes_on().then(|| self.link.send(request))?;
        self.link.expect(Kind::Opened)?.value()?
    }

    fn download(&mut self, size: u64) -> Download<'_, 'a> {
        Download { fetcher: self, size, asked: 0, received: 0, block: Cursor::default() }
    }

    fn bytes_ahead(&self) -> u64 {
        let at_this_rate = self.received_bytes * AHEAD_MS / self.elapsed_ms().max(1);
        let block = BLOCK_BYTES as u64;
        at_this_rate.clamp(MIN_BLOCKS_AHEAD * block, MAX_BLOCKS_AHEAD * block)
    }

    fn elapsed_ms(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }

    fn next_block(&mut self) -> Option<Vec<u8>> {
        let block = unpack(&self.link.expect(Kind::Block)?.body)?;
        self.received_bytes += block.len() as u64;
        if self.elapsed_ms() >= self.next_progress_ms {
            self.next_progress_ms = self.elapsed_ms() + PROGRESS_EVERY_MS;
            let (done, all) = (bytes(self.received_bytes), bytes(self.announced_bytes));
            self.link.show_status(&format!(" fetching: {done} of {all} "));
        }
        Some(block)
    }
}

/// The content of the file that the agent has open.
struct Download<'f, 'a> {
    fetcher: &'f mut Fetcher<'a>,
    size: u64,
    asked: u64,
    received: u64,
    block: Cursor<Vec<u8>>,
}

impl Read for Download<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.block.read(buffer)?;
        if count > 0 || self.received == self.size {
            return Ok(count);
        }
        while self.asked < self.size.min(self.received + self.fetcher.bytes_ahead()) {
            self.fetcher.link.send(Frame::of(Kind::Read, &self.asked));
            self.asked += BLOCK_BYTES as u64;
        }
        let due = (self.size - self.received).min(BLOCK_BYTES as u64);
        let block = self.fetcher.goes_on().then(|| self.fetcher.next_block()).flatten();
        let block = block.filter(|block| block.len() as u64 == due);
        self.block = Cursor::new(block.ok_or_else(|| io::Error::other("it changed meanwhile"))?);
        self.received += due;
        self.block.read(buffer)
    }
}
