//! Memory, wake-ups and CPU: while idle, and under a long load.

use std::collections::HashMap;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use crate::chats::{Chats, Service};
use crate::millis;
use crate::rig::*;

/// The sum of a field in the files that `paths` lead to.
fn total(paths: impl Iterator<Item = PathBuf>, field: &str) -> f64 {
    let texts = paths.filter_map(|path| std::fs::read_to_string(path).ok());
    texts
        .filter_map(|text| {
            text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<f64>().ok())
        })
        .sum()
}

/// By thread, as one that ends takes its count along.
fn of_threads(pids: &[u32], file: &str, field: &str) -> HashMap<PathBuf, f64> {
    let threads = pids.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten());
    threads.map(|thread| (thread.path(), total([thread.path().join(file)].into_iter(), field))).collect()
}

fn growth(before: &HashMap<PathBuf, f64>, after: &HashMap<PathBuf, f64>) -> f64 {
    after.iter().map(|(thread, count)| count - before.get(thread).unwrap_or(&0.0)).sum()
}

pub fn mebibytes(pids: &[u32], field: &str) -> f64 {
    total(pids.iter().map(|pid| format!("/proc/{pid}/smaps_rollup").into()), field) / 1024.0
}

pub fn idle() {
    let chats = Chats::start("agent.keep_warm = '1s'");
    let rig = &chats.rig;
    for (channels, services) in [("Telegram", &Service::ALL[..1]), ("all four channels", &Service::ALL)] {
        if services.len() > 1 {
            chats.connect_the_others();
        }
        services.iter().for_each(|service| chats.say(*service, "hello"));
        sleep(Duration::from_secs(12));
        let (pids, calls): (Vec<_>, _) = (rig.processes().into_iter().map(|(pid, _)| pid).collect(), rig.model.calls());
        let wake_ups = || of_threads(&pids, "status", "voluntary_ctxt_switches:");
        let before = wake_ups();
        sleep(Duration::from_secs(30));
        let [all, private] = ["Pss:", "Pss_Anon:"].map(|field| mebibytes(&pids, field));
        let (rate, calls) = (growth(&before, &wake_ups()) / 30.0, rig.model.calls() - calls);
        println!(
            "Idle with {channels}: {all:.1} MiB, {private:.1} private, {rate:.2} wake-ups a second, {calls} model calls."
        );
    }
    for service in Service::ALL {
        println!("Of that, the {service:?} client: {:.1} MiB.", mebibytes(&[rig.pid(&service.client())], "Pss:"));
    }
    rig.set("agent.keep_warm = '1m'");
    rig.ask("hello");
    println!("A warm agent: {:.0} MiB.", mebibytes(&[rig.agent().unwrap()], "Pss:"));
}

fn with_cat() -> Rig {
    Rig::claude("profile = 'cat'\nprofiles.cat = { provider = 'command', command = 'cat' }")
}

fn await_turns(rig: &Rig, count: u32) -> u32 {
    loop {
        match rig.query("SELECT coalesce(max(id), 0) FROM turns") {
            begun if begun >= count => return begun,
            _ => sleep(Duration::from_millis(50)),
        }
    }
}

/// The time for each of the first 900 messages.
pub fn backlog() {
    let [small, large] = [1000, 10_000].map(|count| {
        let rig = with_cat();
        (0..count).for_each(|number| drop(rig.post(&format!("message {number}"))));
        let rig = rig.started();
        let (before, mut after) = (await_turns(&rig, 1), 0);
        millis(|| after = await_turns(&rig, 900)) / f64::from(after - before)
    });
    println!("A message in a backlog of 1,000: {small:.1} ms. Of 10,000: {:.2}x.", large / small);
}

/// 50,000 messages through one instance, in batches of 500 whose replies are then taken.
pub fn soak() {
    let rig = with_cat().started();
    let pid = rig.pid("queue-processor");
    for stretch in 0..5 {
        let took = millis(|| {
            for batch in 1..=20 {
                let ids: Vec<_> =
                    (0..500).map(|number| rig.post(&format!("message {number} of batch {batch}"))).collect();
                await_turns(&rig, stretch * 10_000 + batch * 500);
                rig.reply_to(&ids[499]);
                rig.files("outgoing").iter().for_each(|reply| std::fs::remove_file(reply).unwrap());
            }
        });
        let (memory, files) =
            (mebibytes(&[pid], "Pss_Anon:"), std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count());
        println!(
            "After {}0,000 messages: {:.1} ms each, {memory:.1} MiB private, {files} open files.",
            stretch + 1,
            took / 1e4
        );
    }
}

pub fn schedules() {
    let rigs = [1, 1000].map(|count| {
        let rig = Rig::parrot("");
        (0..count).for_each(|name| {
            drop(rig.write(format!("claw/schedules/{name}.json"), r#"{"cron": "0 9 29 2 *", "text": "x"}"#))
        });
        let rig = rig.started();
        wait_until("every schedule to be read", || {
            rig.home.join("state/schedules").read_dir().unwrap().count() == count
        });
        rig
    });
    sleep(Duration::from_secs(2));
    let nanoseconds = || rigs.each_ref().map(|rig| of_threads(&[rig.pid("heartbeat")], "schedstat", ""));
    let before = nanoseconds();
    sleep(Duration::from_secs(40));
    let [one, thousand] = [0, 1].map(|index| growth(&before[index], &nanoseconds()[index]) / 1e6);
    println!("CPU in 40 idle seconds with one schedule: {one:.2} ms. With 1,000: {thousand:.2} ms.");
}
