//! Has the linker leave out of a release what its programs never use. They run all day, so their size is memory.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// The first version of glibc that reads packed relocations.
const PACKS_RELOCATIONS: [u32; 2] = [2, 36];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| env::var(name).unwrap_or_default();
    if setting("CARGO_CFG_TARGET_OS") != "linux" || setting("PROFILE") != "release" {
        return Ok(());
    }
    // A panic aborts, so nothing reads the tables for unwinding, which are a seventh of each program.
    let script = PathBuf::from(setting("OUT_DIR")).join("no-unwinding.ld");
    fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame .gcc_except_table*) } } INSERT AFTER .text;")?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    println!("cargo::rustc-link-arg-bins=-Wl,--no-eh-frame-hdr");
    if setting("HOST") == setting("TARGET") && glibc().is_some_and(|version| version[..] >= PACKS_RELOCATIONS[..]) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    Ok(())
}

fn glibc() -> Option<Vec<u32>> {
    let said = String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    said.trim().strip_prefix("glibc ")?.split('.').map(|number| number.parse().ok()).collect()
}
