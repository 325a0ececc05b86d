//! Listening ports and network namespaces, as Linux shows them in `/proc`. Elsewhere there are none to be found.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::Command;
use std::{fs, io};

use rustix::process::Pid;

use crate::base::os;

/// A socket that listens on the localhost of another network than ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Server {
    pub address: SocketAddr,
    /// The id of a process that holds the socket.
    pub process: i32,
}

/// The TCP ports that can be reached on our own localhost.
pub fn open_ports() -> BTreeSet<u16> {
    listening("self").values().map(SocketAddr::port).collect()
}

/// The servers below this process. Those of `socat` are left out, as they are the sandbox's own ways out.
pub fn servers_in_sandboxes(ancestor: Pid) -> BTreeSet<Server> {
    let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    let (ours, mut by_socket) = (network("self"), BTreeMap::new());
    for process in os::descendants_of(ancestor).into_iter().map(Pid::as_raw_pid) {
        let name = process.to_string();
        let is_relay = || fs::read_to_string(format!("/proc/{name}/comm")).is_ok_and(|it| it.starts_with("socat"));
        if network(&name) == ours || is_relay() {
            continue;
        }
        let listening = listening(&name);
        let files = fs::read_dir(format!("/proc/{name}/fd")).into_iter().flatten().flatten();
        for socket in files.filter_map(|file| fs::read_link(file.path()).ok()?.into_os_string().into_string().ok()) {
            if let Some(&address) = listening.get(&socket) {
                by_socket.entry(socket).or_insert(Server { address, process });
            }
        }
    }
    by_socket.into_values().collect()
}

/// The sockets on localhost in this process's network, by the names that they have in `/proc/PID/fd`.
fn listening(process: &str) -> BTreeMap<String, SocketAddr> {
    let tables =
        ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/{process}/net/{table}")).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(listener).collect()
}

fn listener(row: &str) -> Option<(String, SocketAddr)> {
    const LISTENS: &str = "0A";
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, local, _, LISTENS, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let (host, port) = local.split_once(':')?;
    // The address comes as 32-bit words in the machine's byte order.
    let words = (0..host.len()).step_by(8).map(|at| u32::from_str_radix(host.get(at..at + 8)?, 16).ok());
    let bytes: Vec<u8> = words.collect::<Option<Vec<_>>>()?.into_iter().flat_map(u32::to_ne_bytes).collect();
    let host = match <[u8; 4]>::try_from(bytes) {
        Ok(four) => IpAddr::from(four),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    let host = match host {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        host => Some(host).filter(IpAddr::is_loopback)?,
    };
    Some((format!("socket:[{inode}]"), SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?)))
}

/// Has the command run in the network of this process. That needs no privilege, as we own the sandbox's user namespace.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn join(command: &mut Command, process: i32) -> io::Result<()> {
    use std::ffi::{c_int, c_ulong};
    use std::os::fd::AsRawFd;
    use std::os::unix::process::CommandExt;

    /// From `linux/nsfs.h`: opens the user namespace that owns a namespace.
    const NS_GET_USERNS: c_ulong = 0xb701;
    unsafe extern "C" {
        fn ioctl(file: c_int, request: c_ulong, ...) -> c_int;
        fn setns(file: c_int, kind: c_int) -> c_int;
    }

    let network = fs::File::open(format!("/proc/{process}/ns/net"))?;
    // SAFETY: the closure makes three system calls without pointers and allocates nothing, as is required between fork
    // and exec. It owns the file. If joining the user namespace was needed and fails, the last call fails too.
    unsafe {
        command.pre_exec(move || {
            setns(ioctl(network.as_raw_fd(), NS_GET_USERNS), 0);
            if setns(network.as_raw_fd(), 0) == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        })
    };
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn join(_: &mut Command, _: i32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
