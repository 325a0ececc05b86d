//! Named steps at which a test can end the process, to see what each state of the queue leaves behind.

/// With the feature `crash-points`, dies here if `state/crash-<program>-at-<step>` exists, and uses that file up.
pub fn point(step: &str) {
    if cfg!(feature = "crash-points")
        && let (Some(home), Ok(running)) = (std::env::var_os("TINYCLAW_HOME"), std::env::current_exe())
        && let Some(program) = running.file_name()
        && std::fs::remove_file(format!("{}/state/crash-{}-at-{step}", home.display(), program.display())).is_ok()
    {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}
