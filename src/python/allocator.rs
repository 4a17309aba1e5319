//! The extension's allocator. A Rust program that uses the crate keeps its own.
//!
//! A small fit makes thousands of small allocations, which the C library would scatter over the
//! interpreter's heap. With mimalloc, such a fit is a tenth quicker. But mimalloc keeps what is
//! freed until it is next called, so large blocks, such as the cache, stay with the C library.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_long;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libmimalloc_sys::{mi_option_arena_reserve, mi_option_set};
use mimalloc::MiMalloc;

/// In bytes.
const LARGEST_SMALL: usize = 512 << 10;
/// The addresses that mimalloc reserves at a time. Its own 1 GB would count against `ulimit -v`.
const ARENA_KIB: c_long = 32 << 10;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

/// The allocator of blocks of this size.
#[inline(always)]
fn owner(size: usize) -> &'static dyn GlobalAlloc {
    static IS_SET_UP: AtomicBool = AtomicBool::new(false);
    if !IS_SET_UP.load(Relaxed) {
        // SAFETY: the first allocation is made while the module is imported, on one thread.
        unsafe { mi_option_set(mi_option_arena_reserve, ARENA_KIB) };
        IS_SET_UP.store(true, Relaxed);
    }
    if size <= LARGEST_SMALL { &MiMalloc } else { &System }
}

// SAFETY: a block's size decides its owner, and callers give a block back with the size that it has.
// So each call goes, with the caller's own guarantees, to the allocator that made the block.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { owner(layout.size()).alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { owner(layout.size()).alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { owner(layout.size()).dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            if (layout.size() <= LARGEST_SMALL) == (size <= LARGEST_SMALL) {
                return owner(size).realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
