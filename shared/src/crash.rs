//! Named steps at which a test can end the process, to see what each state of the queue leaves behind.

/// With the feature `crash-points`, dies here if `state/crash-at-<step>` exists, and uses that file up.
pub fn point(step: &str) {
    if cfg!(feature = "crash-points")
        && let Ok(home) = crate::home::Home::locate()
        && std::fs::remove_file(home.state(&format!("crash-at-{step}"))).is_ok()
    {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}
