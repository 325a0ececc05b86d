//! Room on the home's disk. A little is held in reserve, so that a full disk can still be reported.

use std::io::{self, Read};

use crate::config::home::Home;
use crate::config::lock::Lock;
use crate::service::alerts::Alert;

pub const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 1 << 20;

pub const LOW_MIB: u64 = 32;
/// Well above that, so that a disk which hovers there does not keep ringing.
const AMPLE_MIB: u64 = 64;

pub fn free_mib(home: &Home) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(home.root())?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize) >> 20)
}

pub fn check(home: &Home) {
    let (Ok(free), reserve) = (free_mib(home), home.state(RESERVE)) else { return };
    let is_settled = reserve.exists() && !Alert::Disk.is_raised(home);
    if free >= LOW_MIB && (is_settled || free < AMPLE_MIB) {
        return;
    }
    let _only_checker = Lock::named(home, "disk").open().inspect(|lock| drop(lock.lock()));
    if free < LOW_MIB {
        let _ = std::fs::remove_file(reserve);
        let problem = format!(
            "The disk has only {free} MiB left. Free some space. If the disk fills up, messages will not be answered."
        );
        Alert::Disk.raise(home, &problem);
    } else {
        let _ = home.write(&reserve, io::repeat(0).take(RESERVE_BYTES));
        Alert::Disk.clear(home);
    }
}
