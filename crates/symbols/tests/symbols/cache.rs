//! The cache of files that the host would otherwise lack.

use crate::workshop::Workshop;
use pocketprof_elf::Identity;
use pocketprof_profile::Module;
use pocketprof_symbols::{CacheError, FileCache, missing_debug_paths, missing_modules};

#[test]
fn a_devices_debug_file_is_asked_for_checked_and_used() {
    for id in ["0xabcdef", "none"] {
        let shop = Workshop::with_library(&format!("-Wl,--build-id={id}"));
        shop.sh("objcopy --only-keep-debug full.so work.dbg; objcopy --add-gnu-debuglink=work.dbg stripped.so");
        shop.build_library("other.so", "-O0");
        let (cache, module) = (FileCache::at(shop.path("cache")), shop.module("stripped.so"));
        cache.store(&module, &shop.read("stripped.so")[..]).unwrap();

        let wanted = missing_debug_paths(&module, &shop.options());
        assert!(wanted.contains(&b"/opt/pocketprof-test/lib/.debug/work.dbg".to_vec()));
        assert_eq!(wanted[0] == b"/usr/lib/debug/.build-id/ab/cdef.debug", id != "none");

        assert!(cache.store_debug(&module, &shop.read("other.so")[..]).is_err());
        cache.store_debug(&module, &shop.read("work.dbg")[..]).unwrap();
        assert!(missing_debug_paths(&module, &shop.options()).is_empty());
        shop.name_hidden(module, &shop.options()).assert_complete();
    }
}

#[test]
fn a_stored_file_gives_names_and_is_private() {
    for id in ["sha1", "none"] {
        let shop = Workshop::with_library(&format!("-Wl,--build-id={id}"));
        let (cache, module) = (FileCache::at(shop.path("cache")), shop.module("full.so"));
        let modules = [shop.local_module("full.so"), module.clone(), Module::default()];
        assert_eq!(cache.find(&module), None);
        assert_eq!(missing_modules(&modules, &shop.options()), [1]);

        let stored = cache.store(&module, &shop.read("full.so")[..]).unwrap();
        assert_eq!(stored, shop.path(&format!("cache/files/{}/libwork.so", module.identity)));
        assert_eq!(cache.find(&module), Some(stored));
        assert_eq!(missing_modules(&modules, &shop.options()), [0; 0]);
        assert_eq!(shop.sh("find cache -perm /077"), "");
        shop.name_hidden(module, &shop.options()).assert_complete();
    }
}

#[test]
fn a_wrong_or_cut_copy_leaves_nothing_behind() {
    let shop = Workshop::with_library("");
    shop.build_library("other.so", "-USEED -DSEED=2");
    shop.remove_section_headers("full.so", "bare.so");
    let (cache, module) = (FileCache::at(shop.path("cache")), shop.module("full.so"));
    let (full, bare) = (shop.read("full.so"), shop.read("bare.so"));
    for contents in
        [&shop.read("other.so"), &full[..full.len() - 1], &bare[..5000], b"No such file", b""]
    {
        assert!(matches!(cache.store(&module, contents), Err(CacheError::Mismatch(_))));
    }
    let unidentified = Module { identity: Identity::Unknown, ..module };
    assert!(matches!(cache.store(&unidentified, &full[..]), Err(CacheError::NoIdentity)));
    assert_eq!(shop.sh("ls -A cache/files"), "");
}

#[test]
fn a_recorded_path_cannot_write_outside_the_cache() {
    let shop = Workshop::with_library("");
    let cache = FileCache::at(shop.path("cache"));
    for path in ["/..", "/lib/../../../x", "", "/", "."] {
        let module = Module { path: path.into(), ..shop.module("full.so") };
        let stored =
            cache.store(&module, &shop.read("full.so")[..]).unwrap().canonicalize().unwrap();
        assert_eq!(
            stored.parent().unwrap(),
            shop.path(&format!("cache/files/{}", module.identity))
        );
    }
}
