//! Stays on one line, under known calls.

mod inner {
    #[inline(always)]
    fn spin() {
        // SAFETY: it jumps to itself, and touches nothing.
        unsafe { std::arch::asm!("2: jmp 2b") } // The loop.
    }

    #[inline(never)]
    pub fn work() {
        spin(); // Calls Spin.
    }
}

fn main() {
    println!("ready");
    inner::work(); // Calls Work.
    println!("done");
}
