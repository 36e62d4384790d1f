//! Gaining root's rights on the device, by the route that the user chose.

use super::shell::Shell;
use super::survey::{OWN_STATUS, user_id};
use anyhow::{Result, bail};
use pocketprof_agent::text::shell_word;

#[derive(Clone, Copy)]
pub enum Route {
    Su,
    Sudo,
}

/// The words that, followed by a shell command, run it with the rights.
#[derive(Clone, Copy)]
pub struct Rights(Option<&'static str>);

impl Rights {
    pub fn run(self, command: &str) -> String {
        self.0.map_or(command.into(), |words| format!("{words} {}", shell_word(command)))
    }
}

pub fn gain(shell: &mut dyn Shell, route: Option<Route>) -> Result<Rights> {
    let (dialects, remedy): (&[&str], _) = match route {
        None => return Ok(Rights(None)),
        // That of Magisk, SuperSU and busybox; and that of Android's own debug builds.
        Some(Route::Su) => (
            &["su -c", "su 0 sh -c"],
            "grant the shell root on the device's screen, or run `adb root` and leave out --root",
        ),
        Some(Route::Sudo) => {
            (&["sudo -n sh -c"], "it must not ask for a password (NOPASSWD); or log in as root")
        }
    };
    let mut refusals = Vec::new();
    for &words in dialects {
        let rights = Rights(Some(words));
        let [status] = shell.run([&rights.run(OWN_STATUS)])?;
        if user_id(&status.text()) == Some(0) {
            return Ok(rights);
        }
        let cause = if status.succeeded { "not root".into() } else { status.cause() };
        refusals.push(format!("`{words}`: {cause}"));
    }
    bail!("cannot become root on the device ({}); {remedy}", refusals.join("; "))
}
