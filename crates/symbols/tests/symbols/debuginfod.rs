//! Fetching from a server, which is a mock on the loopback interface.

use crate::workshop::Workshop;
use pocketprof_symbols::SymbolOptions;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

/// Serves `body` for paths that end in `/debuginfo`. Returns its URL, and the paths asked for.
fn serve(status: u16, body: Vec<u8>) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (asked, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head[0].split(' ').nth(1).unwrap();
            let (status, body) =
                if path.ends_with("/debuginfo") { (status, &body[..]) } else { (404, &[][..]) };
            let _ = asked.send(path.to_owned());
            let head = format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), body].concat());
        }
    });
    (url, requests)
}

#[test]
fn a_debug_file_is_fetched_once() {
    let shop = Workshop::with_library("");
    shop.sh("objcopy --only-keep-debug full.so only.debug");
    let ((empty_url, _), (url, requests)) =
        (serve(404, Vec::new()), serve(200, shop.read("only.debug")));
    let options = SymbolOptions { debuginfod: vec![empty_url, url], ..shop.options() };
    let module = shop.local_module("stripped.so");
    for _ in 0..2 {
        shop.name_hidden(module.clone(), &options).assert_complete();
    }
    assert_eq!(
        Vec::from_iter(requests.try_iter()),
        [format!("/buildid/{}/debuginfo", module.identity)]
    );
}

#[test]
fn a_servers_faults_are_reported_and_nothing_is_kept() {
    let shop = Workshop::with_library("");
    shop.build_library("other.so", "-USEED -DSEED=2");
    for (status, body, reason) in [
        (200, shop.read("other.so"), "has build ID"),
        (200, b"<html>Please log in</html>".to_vec(), "not an ELF file"),
        (503, Vec::new(), "status 503"),
    ] {
        let options = SymbolOptions { debuginfod: vec![serve(status, body).0], ..shop.options() };
        let named = shop.name_hidden(shop.local_module("stripped.so"), &options);
        named.assert_unnamed("stripped");
        named.assert_refused(reason);
    }
    assert_eq!(shop.sh("find cache -type f"), "");
}
