//! Our own recordings.

use crate::{Builder, Error, Host};
use pocketprof_profile::Profile;
use pocketprof_recording::{Damage, Reader};
use std::io::{ErrorKind, Read};

pub fn read(input: &mut dyn Read, host: &mut dyn Host) -> Result<Profile, Error> {
    let mut reader = Reader::default();
    let mut builder = Builder::with_host(host);
    let mut buffer = vec![0; 64 << 10];
    let read_error = loop {
        match input.read(&mut buffer) {
            Ok(0) => break None,
            Ok(count) => reader.push(&buffer[..count], &mut builder)?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            // A cut gzip file or a failing card still gave us the chunks so far.
            Err(error) => break Some(error),
        }
    };

    let mut profile = builder.finish("pocketprof");
    let Damage { is_cut, lost_chunks, skipped_bytes } = reader.damage();
    if lost_chunks > 0 || skipped_bytes > 0 {
        profile.warnings.push(format!(
            "the recording is damaged: {skipped_bytes} bytes were skipped and {lost_chunks} of its \
             chunks lost; the rest was read"
        ));
    }
    if is_cut {
        let cause = match read_error {
            Some(error) => error.to_string(),
            None => "its recorder was killed or is still running, or the file was cut".into(),
        };
        profile.warnings.push(format!("the recording is cut short ({cause})"));
    }
    Ok(profile)
}
