//! Rules for whole C libraries against `readelf`'s reading of their CFI.

use crate::support::{Loaded, Tables};
use pocketprof_lab::Arch;
use pocketprof_lab::process::Run;
use pocketprof_unwind::{Cfa, Rule, Saved};

struct Row<'a> {
    address: u64,
    function: u64,
    cfa: &'a str,
    return_address: &'a str,
}

/// The first address of each row that `readelf --debug-dump=frames-interp` prints.
fn rows(dump: &str) -> Vec<Row<'_>> {
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let mut rows = Vec::new();
    for entry in dump.split("\n\n") {
        let mut lines = entry.lines();
        let Some((_, range)) = lines.next().and_then(|head| head.split_once("pc=")) else {
            continue;
        };
        let (function, end) =
            range.split_once("..").map(|(start, end)| (hex(start), hex(end))).unwrap();
        let has_column = lines.next().is_some_and(|head| head.trim_end().ends_with(" ra"));
        for line in lines.filter(|_| has_column) {
            let fields: Vec<_> = line.split_whitespace().collect();
            let (address, return_address) = (hex(fields[0]), fields[fields.len() - 1]);
            rows.extend((address < end).then_some(Row {
                address,
                function,
                cfa: fields[1],
                return_address,
            }));
        }
    }
    rows
}

fn libc(arch: Arch, tables: Tables) -> (Loaded, String) {
    let path = arch.tool("gcc").arg("-print-file-name=libc.so.6").text().unwrap();
    let options = ["--debug-dump=frames-interp", "--debug-dump=no-follow-links", path.trim()];
    (Loaded::open(path.trim().as_ref(), tables), arch.tool("readelf").args(options).text().unwrap())
}

#[test]
fn x86_rules_are_the_rows_of_eh_frame() {
    let x86_64 = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15";
    for (arch, names) in [(Arch::X86_64, x86_64), (Arch::I686, "eax ecx edx ebx esp ebp esi edi")] {
        let (mut file, dump) = libc(arch, Tables::Loaded);
        let mut rows = rows(&dump);
        rows.retain(|row| row.cfa != "exp" && row.return_address.starts_with(['c', 'u']));
        assert!(rows.len() > 10_000);
        for row in rows {
            let info = file.frame_at(row.address, false).unwrap();
            assert_eq!(info.function_start.map(|start| start.0), Some(row.function));
            match info.rule {
                Rule::Root => assert_eq!(row.return_address, "u"),
                Rule::Step(step) => {
                    let (Cfa::Register { register, offset }, Saved::AtCfa(slot)) =
                        (step.cfa, step.return_address)
                    else {
                        panic!("{step:?} at {:x}", row.address);
                    };
                    let name = names.split(' ').nth(register.into()).unwrap();
                    let found = format!("{name}{offset:+} c{slot:+}");
                    assert_eq!(found, format!("{} {}", row.cfa, row.return_address));
                }
                other => panic!("{other:?} at {:x}", row.address),
            }
        }
    }
}

/// `cargo xtask score` leaves out AArch64, where programs have tables and only musl has none.
#[test]
fn aarch64_analysis_agrees_with_eh_frame() {
    let (mut file, dump) = libc(Arch::AARCH64, Tables::None);
    let (mut right, mut wrong, mut unknown) = (0, Vec::new(), 0);
    for row in rows(&dump).into_iter().filter(|row| row.return_address.starts_with('c')) {
        let rule = file.frame_at(row.address, false).unwrap().rule;
        let (found, cfa) = (file.describe(rule), row.cfa.replace("x29", "fp"));
        if !matches!(rule, Rule::Step(_)) {
            unknown += 1;
        } else if found == format!("{cfa} @{}", &row.return_address[1..]) {
            right += 1;
        // In a prologue or an epilogue, sp and the frame pointer serve equally.
        } else if found[..2] == cfa[..2] && !found.contains("@sp") {
            wrong.push(format!("{:x}: {found}, not {cfa} {}", row.address, row.return_address));
        }
    }
    assert!(right > 10_000 && unknown * 200 < right, "{right} right, {unknown} unknown");
    assert!(wrong.len() * 1000 < right, "{right} right, and {wrong:#?}");
}
