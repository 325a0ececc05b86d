//! Child processes that must not outlive their purpose.

use std::io;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use crate::base::os;

/// A child and all that it starts. They are killed when this is dropped.
pub struct Group(Option<Pid>);

impl Group {
    pub fn spawn(mut command: std::process::Command) -> io::Result<(Child, Self)> {
        os::end_with_parent(&mut command);
        let child = Command::from(command).process_group(0).spawn()?;
        let group = Self(pid_of(&child));
        Ok((child, group))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// `None` once the child has been waited for.
pub fn pid_of(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.cast_signed())
}
