//! The four promises under faults. `scripts/faults.sh` runs the long form, and `docs/reliability.md` lists them.

mod caller;
mod disk;
mod kills;
mod syncs;
mod world;

use crate::rig::*;

fn phone_shows(rig: &Rig, text: &str) {
    wait_until(text, || rig.telegram.text(OWNER).contains(text));
}
