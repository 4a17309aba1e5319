//! How much memory there is, and errors in place of aborts when it runs out.
//!
//! Rust aborts when an ordinary allocation fails. So each phase whose memory grows with the input
//! first asks whether that much can be had.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytemuck::Zeroable;

use crate::error::{Error, Result};

/// What is kept free for the small allocations that nobody asks about.
const HEADROOM: usize = 32 << 20;
/// A request of this size is always checked. Smaller ones come out of the headroom, and are checked
/// once they add up to half of it, since a check costs as much as a small problem does.
const LARGE: usize = 4 << 20;
/// Mapping one small page takes as long as clearing this much of a huge one.
const BYTES_PER_FAULT: usize = 32 << 10;
static UNCHECKED: AtomicUsize = AtomicUsize::new(0);

/// Fails unless `bytes` more can be allocated now, by each thread that may be doing the same.
pub(crate) fn require(bytes: usize) -> Result<()> {
    if bytes < LARGE && UNCHECKED.fetch_add(bytes, Relaxed) + bytes < HEADROOM / 2 {
        return Ok(());
    }
    check(bytes)
}

/// Fails unless the headroom is free, and `bytes` beside it.
pub(crate) fn check(bytes: usize) -> Result<()> {
    UNCHECKED.store(0, Relaxed);
    // One request for each thread, since a system that overcommits refuses only a huge single one.
    let mut probes = vec![Vec::<u8>::new(); crate::parallel::current_threads()];
    let refused = |probe: &mut Vec<u8>| probe.try_reserve_exact(bytes.saturating_add(HEADROOM));
    let outcome = probes.iter_mut().try_for_each(refused);
    std::hint::black_box(&probes);
    outcome.map_err(|_| Error::OutOfMemory(bytes.max(HEADROOM)))
}

/// `len` zeros that are about to be written.
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    sparse_zeros(len, usize::MAX)
}

/// `len` zeros that are about to be written in only so many `places`.
pub(crate) fn sparse_zeros<T: Zeroable>(len: usize, places: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let mut values = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory(bytes))?;
    if places > bytes / BYTES_PER_FAULT {
        prefer_huge_pages(&mut values);
    }
    if bytes < LARGE { require(bytes) } else { check(0) }.map(|()| values)
}

/// Asks Linux to back a large slice with 2 MB pages, which take a third of the time of small ones
/// to touch for the first time.
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefer_huge_pages<T>(values: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let (start, end) = (values.as_mut_ptr().cast::<u8>(), size_of_val(values));
        let first = start.align_offset(HUGE_PAGE);
        if end >= first.saturating_add(HUGE_PAGE) {
            // SAFETY: the range lies within the slice, and the advice changes none of its contents.
            unsafe {
                libc::madvise(
                    start.add(first).cast(),
                    (end - first) / HUGE_PAGE * HUGE_PAGE,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }
}

/// The bytes that this process can use without swapping or being killed, if the system says.
pub(crate) fn available() -> Option<u64> {
    #[cfg(target_os = "linux")]
    return available_under(Path::new("/"));
    #[cfg(not(target_os = "linux"))]
    {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        Some(system.available_memory()).filter(|&bytes| bytes > 0)
    }
}

/// The least of the machine's free memory and the room in each cgroup around this process.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
fn available_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap_or_default();
    let field = |text: String, key: &str| -> Option<u64> {
        text.split_whitespace().skip_while(|word| *word != key).nth(1)?.parse().ok()
    };
    let free = field(read(&root.join("proc/meminfo")), "MemAvailable:").map(|kib| kib << 10);
    let mut rooms = Vec::from_iter(free);
    for line in read(&root.join("proc/self/cgroup")).lines() {
        // A line is `id:controllers:path`, and version 2 has no controllers there.
        let (mount, limit, used, path) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => ("sys/fs/cgroup", "memory.max", "anon", path),
            [_, names, path] if names.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss", path)
            }
            _ => continue,
        };
        for group in Path::new(path.trim_start_matches('/')).ancestors() {
            let folder = root.join(mount).join(group);
            let used = field(read(&folder.join("memory.stat")), used).unwrap_or(0);
            let limit = read(&folder.join(limit)).trim().parse::<u64>();
            rooms.extend(limit.map(|limit| limit.saturating_sub(used)));
        }
    }
    rooms.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available_with(name: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = std::env::temp_dir().join(format!("svmrs-{name}-{}", std::process::id()));
        for (path, text) in files {
            std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            std::fs::write(root.join(path), text).unwrap();
        }
        let found = available_under(&root);
        drop(std::fs::remove_dir_all(root));
        found
    }

    #[test]
    fn the_tightest_enclosing_cgroup_counts() {
        let version2 = [
            ("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n"),
            ("proc/self/cgroup", "0::/slurm/job/step\n"),
            ("sys/fs/cgroup/slurm/job/memory.max", "5000\n"),
            ("sys/fs/cgroup/slurm/job/memory.stat", "anon 1000\nfile 3000\n"),
            ("sys/fs/cgroup/slurm/job/step/memory.max", "max\n"),
        ];
        assert_eq!(available_with("v2", &version2), Some(4000));
        assert_eq!(available_with("bare", &version2[..1]), Some(8000 << 10));
        let version1 = [
            ("proc/self/cgroup", "5:cpu:/other\n4:memory:/job\n"),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "700\n"),
        ];
        assert_eq!(available_with("v1", &version1), Some(700));
    }

    #[test]
    fn an_unreadable_proc_says_nothing() {
        assert_eq!(available_with("none", &[]), None);
    }

    #[test]
    fn a_request_beyond_the_address_space_is_an_error() {
        assert!(matches!(require(usize::MAX / 2), Err(Error::OutOfMemory(_))));
        assert!(matches!(zeros::<f64>(usize::MAX / 16), Err(Error::OutOfMemory(_))));
    }
}
