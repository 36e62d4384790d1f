//! Gathers what can be known about one module's addresses, from the sources that its kind has.

use crate::claims::first_claims;
use crate::elf_file::ElfFile;
use crate::find::{FileFinder, Files};
use crate::from_files::{Finding, Reading};
use crate::{SymbolOptions, kernel, perf_map};
use pocketprof_elf::{FileOffset, Identity};
use pocketprof_profile::{Module, ModuleKind, ModuleNames, Profile, Symbol};
use std::sync::Arc;

/// A distinct address that was sampled or called from.
#[derive(Clone, Copy)]
pub struct Place {
    pub offset: FileOffset,
    pub function_start: Option<FileOffset>,
}

pub struct ModuleFindings {
    /// One for each place.
    pub findings: Vec<Finding>,
    pub account: ModuleNames,
    /// Whether dots in its symbols are no compiler's suffixes.
    pub keeps_dots: bool,
}

pub struct ModuleNamer<'a> {
    pub profile: &'a Profile,
    pub options: &'a SymbolOptions,
    pub finder: &'a FileFinder<'a>,
    pub module: &'a Module,
    /// The names that the recording holds for it.
    pub stored: &'a [Symbol],
    /// Sorted by offset.
    pub places: &'a [Place],
}

impl ModuleNamer<'_> {
    pub fn run(&self) -> ModuleFindings {
        let at = |place: &Place| Finding { address: place.offset.0, ..Finding::default() };
        let mut found = ModuleFindings {
            findings: self.places.iter().map(at).collect(),
            account: ModuleNames::default(),
            keeps_dots: self.module.kind == ModuleKind::Anonymous,
        };
        if self.places.is_empty() {
            return found;
        }
        let mut problem =
            "no mapping of the process held these addresses, so nothing can name them";
        if matches!(self.module.kind, ModuleKind::File | ModuleKind::Virtual) {
            problem = self.read_elf(&mut found);
        }
        if self.add_symbols(self.stored, &mut found) {
            found.account.sources.push("the recording".to_owned());
        }
        match self.module.kind {
            ModuleKind::Anonymous => problem = self.read_perf_map(&mut found),
            ModuleKind::Kernel => problem = self.read_vmlinux(&mut found),
            ModuleKind::KernelModule => problem = self.kernel_problem(),
            ModuleKind::File | ModuleKind::Virtual | ModuleKind::Unknown => {}
        }
        found.account.problem = has_unnamed(&found).then(|| problem.to_owned());
        found
    }

    fn offsets(&self) -> Vec<u64> {
        self.places.iter().map(|place| place.offset.0).collect()
    }

    /// Names what has no name yet, and returns whether there was any. Later symbols win.
    fn add_symbols(&self, symbols: &[Symbol], found: &mut ModuleFindings) -> bool {
        if symbols.is_empty() {
            return false;
        }
        let named = symbols.iter().rev().filter(|symbol| !symbol.name.is_empty());
        let ranges =
            named.map(|symbol| (perf_map::extent(symbol), Arc::from(symbol.name.as_str())));
        let mut has_added = false;
        for (finding, name) in found.findings.iter_mut().zip(first_claims(&self.offsets(), ranges))
        {
            if finding.symbol.is_none() && name.is_some() {
                (finding.symbol, has_added) = (name, true);
            }
        }
        has_added
    }

    /// This and the other readers return why code would have no name, should any have none.
    fn read_elf(&self, found: &mut ModuleFindings) -> &'static str {
        let mut files = self.finder.files(self.module);
        found.account.refused = std::mem::take(&mut files.refused);
        found.keeps_dots = files.all().iter().any(|file| file.is_go());

        // Offsets count in the file that ran, whose segments a debug-only file does not keep.
        let layout = match &files.code {
            Some(code) if self.module.layout.0.is_empty() => &code.headers.layout,
            _ => &self.module.layout,
        };
        let address = |offset| Some(layout.address(offset)?.0);
        let placed = self.places.iter().enumerate();
        let mut order: Vec<_> =
            placed.filter_map(|(at, place)| Some((address(place.offset)?, at))).collect();
        order.sort_unstable();
        let finding = |&(at_address, at): &(u64, usize)| Finding {
            address: at_address,
            function_start: self.places[at].function_start.and_then(address),
            ..Finding::default()
        };
        let mut findings: Vec<Finding> = order.iter().map(finding).collect();
        self.read_files(&files, &|file| file.shift_from(layout), &mut findings, &mut found.account);
        for ((_, at), finding) in order.into_iter().zip(findings) {
            found.findings[at] = finding;
        }
        self.elf_problem(&files, layout.0.is_empty(), &found.account)
    }

    fn read_files(
        &self,
        files: &Files,
        shift_of: &dyn Fn(&ElfFile) -> i64,
        findings: &mut [Finding],
        account: &mut ModuleNames,
    ) {
        let is_vdso = self.module.kind == ModuleKind::Virtual;
        let reading =
            Reading { files, finder: self.finder, options: self.options, shift_of, is_vdso };
        account.refused.extend(reading.complete(findings));
        account.sources.extend(files.all().iter().map(|file| file.path.display().to_string()));
    }

    fn elf_problem(
        &self,
        files: &Files,
        lacks_layout: bool,
        account: &ModuleNames,
    ) -> &'static str {
        let has_refused = !account.refused.is_empty();
        if self.module.kind == ModuleKind::Virtual {
            "the kernel gives no names for this part of the code that it maps into processes"
        } else if files.all().is_empty() && self.module.identity == Identity::Unknown {
            "the recording does not say which build ran; give the file to --symbols or --sysroot"
        } else if files.all().is_empty() && has_refused {
            "only other builds of it were found; give the one that ran to --symbols or --sysroot"
        } else if files.all().is_empty() {
            "not found on this host; give the device's tree to --sysroot, or the build to --symbols"
        } else if lacks_layout {
            "only its debug file was found, which cannot place file offsets; add the file itself to --symbols"
        } else if files.symtab.is_none() {
            "stripped; install its debug package, or give the unstripped build to --symbols"
        } else if files.code.is_none() {
            "only its debug file was found, which cannot name PLT stubs; add the file itself to --symbols"
        } else {
            "some of its code lies outside every symbol; link it from unstripped objects"
        }
    }

    fn read_vmlinux(&self, found: &mut ModuleFindings) -> &'static str {
        if self.options.inlines || self.options.lines || has_unnamed(found) {
            let mut files = self.finder.files(self.module);
            found.account.refused = std::mem::take(&mut files.refused);
            match files.symtab.as_ref().map(|file| kernel::shift(self.module, self.stored, file)) {
                Some(Ok(shift)) => {
                    self.read_files(&files, &|_| shift, &mut found.findings, &mut found.account);
                }
                Some(Err(why)) => found.account.refused.push(why),
                None => {}
            }
        }
        self.kernel_problem()
    }

    fn kernel_problem(&self) -> &'static str {
        if self.stored.is_empty() {
            "the kernel hid its symbols; record as root, with kernel.kptr_restrict below 2"
        } else {
            "some of its code has no entry in /proc/kallsyms"
        }
    }

    fn read_perf_map(&self, found: &mut ModuleFindings) -> &'static str {
        let owner = self.module.owner.and_then(|id| self.profile.processes.get(id.index()));
        if let Some(process) = owner.filter(|_| has_unnamed(found)) {
            // If the recorder read the map, what lies in /tmp now can only be another process's.
            let may_try_tmp = self.finder.is_from_this_host() && self.stored.is_empty();
            let in_tmp = || may_try_tmp.then(|| perf_map::in_tmp(process, &self.profile.setup))?;
            let path = perf_map::in_options(process, self.finder).map(Ok).or_else(in_tmp);
            let read =
                |path: std::path::PathBuf| Ok((perf_map::read(&path, &self.offsets())?, path));
            match path.map(|path| path.and_then(read)) {
                Some(Ok((symbols, path))) => {
                    self.add_symbols(&symbols, found);
                    found.account.sources.push(path.display().to_string());
                }
                Some(Err(why)) => found.account.refused.push(why),
                None => {}
            }
        }
        "generated code; have its runtime write /tmp/perf-PID.map, or give that file to --symbols"
    }
}

fn has_unnamed(found: &ModuleFindings) -> bool {
    found.findings.iter().any(|finding| finding.function().is_none())
}
