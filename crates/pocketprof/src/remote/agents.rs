//! Finds on the host an agent that the device can run.

use super::survey::{Survey, machine_of};
use anyhow::{Context, Result, bail, ensure};
use pocketprof_agent::text::reason;
use std::fs;
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "pocketprof-agent";

pub struct Agent {
    pub path: PathBuf,
    pub content: Vec<u8>,
}

pub enum Source {
    File(Agent),
    /// Each may hold `ARCH/pocketprof-agent`.
    Folders(Vec<PathBuf>),
}

impl Source {
    /// `chosen` is the value of `--agent`.
    pub fn new(chosen: Option<&Path>) -> Result<Source> {
        Ok(match chosen {
            Some(folder) if folder.is_dir() => {
                Source::Folders(vec![folder.into(), folder.join("agents")])
            }
            Some(file) => Source::File(Agent::read(file)?),
            None => {
                // The program may have been started through a link.
                let program = std::env::current_exe().and_then(fs::canonicalize).ok();
                let beside = program.map(|program| program.with_file_name("agents"));
                let installed = dirs::data_dir().map(|data| data.join("pocketprof").join("agents"));
                Source::Folders(beside.into_iter().chain(installed).collect())
            }
        })
    }

    pub fn find(self, device: &Survey) -> Result<Agent> {
        let (names, kind) = (device.cpu.agents(), device.cpu.describe());
        let agent = match self {
            Source::File(agent) => agent,
            Source::Folders(_) if names.is_empty() => bail!(
                "there is no agent for this device, which is {kind}; there are agents for armv5, \
                 armv7, aarch64, mips, mipsel, riscv64, i686 and x86_64, and --agent takes any other"
            ),
            Source::Folders(folders) => {
                let places = |name| folders.iter().map(move |it| it.join(name).join(FILE_NAME));
                let Some(path) = names.iter().flat_map(places).find(|path| path.is_file()) else {
                    let folders: Vec<_> = folders.iter().map(|it| it.to_string_lossy()).collect();
                    bail!(
                        "the device needs the {kind} agent, which is not in {}; to get the agents, \
                         run this in a checkout of pocketprof: cargo xtask install",
                        folders.join(" or ")
                    );
                };
                Agent::read(&path)?
            }
        };
        let path = agent.path.display();
        let machine = machine_of(&agent.content)
            .with_context(|| format!("{path} is not an agent: it is no Linux program"))?;
        // An ELF header does not tell ARM's generations apart.
        let built_for = machine.to_string();
        let is_it =
            |&name: &&str| name == built_for || name.starts_with("armv") && built_for == "arm";
        let is_unknown = names.is_empty() && device.cpu.userland.is_none_or(|it| it == machine);
        ensure!(
            names.iter().any(is_it) || is_unknown,
            "{path} is built for {machine}, but the device is {kind}; give --agent the {kind} \
             agent, or leave it out"
        );
        Ok(agent)
    }
}

impl Agent {
    fn read(path: &Path) -> Result<Agent> {
        match fs::read(path) {
            Ok(content) => Ok(Agent { path: path.into(), content }),
            Err(error) => bail!("cannot read the agent {}: {}", path.display(), reason(&error)),
        }
    }
}
