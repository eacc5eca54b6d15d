//! What the canary must write, and the check that it did.

use crate::facts::Problem;

/// No two dimensions are alike, so swapping any shows.
pub const GRID: [u32; 3] = [5, 3, 2];
pub const BLOCK: [u32; 3] = [16, 4, 3];

const WIDTH: u32 = GRID[0] * BLOCK[0];
const HEIGHT: u32 = GRID[1] * BLOCK[1];
const THREADS: usize = (WIDTH * HEIGHT * GRID[2] * BLOCK[2]) as usize;

/// Words at each end of the buffer that no thread may touch.
pub const GUARD: usize = 64;

/// Even, while every result is odd.
const POISON: u32 = 0xdead_c0de;

pub fn poisoned() -> Vec<u32> {
    vec![POISON; THREADS + 2 * GUARD]
}

/// The arithmetic of `probes/canary/canary.cu`.
fn expected(index: usize, seed: u32) -> u32 {
    let index = index as u32;
    let (x, y, z) = (index % WIDTH, index / WIDTH % HEIGHT, index / WIDTH / HEIGHT);
    let mixed = (seed ^ (x | y << 10 | z << 20)).wrapping_mul(2_654_435_761);
    (mixed ^ mixed >> 15) | 1
}

pub fn check(buffer: &[u32], seed: u32) -> Result<(), Problem> {
    let results = &buffer[GUARD..GUARD + THREADS];
    if results.iter().all(|word| *word == POISON) {
        return Err(Problem::NothingWritten);
    }
    let mut wrong = (0..THREADS).filter(|index| results[*index] != expected(*index, seed));
    if let Some(index) = wrong.next() {
        let (found, right) = (results[index], expected(index, seed));
        let first = format!("word {index}: {found:#010x} for {right:#010x}");
        return Err(Problem::WrongValues { wrong: wrong.count() + 1, total: THREADS, first });
    }
    let guards = buffer[..GUARD].iter().chain(&buffer[GUARD + THREADS..]);
    match guards.filter(|word| **word != POISON).count() {
        0 => Ok(()),
        words => Err(Problem::GuardOverwritten { words }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(seed: u32) -> Vec<u32> {
        let mut buffer = poisoned();
        for index in 0..THREADS {
            buffer[GUARD + index] = expected(index, seed);
        }
        buffer
    }

    #[test]
    fn a_flipped_bit_anywhere_is_caught() {
        assert_eq!(check(&written(7), 7), Ok(()));
        for index in [0, GUARD - 1, GUARD, GUARD + THREADS - 1, GUARD + THREADS, THREADS + 2 * GUARD - 1] {
            let mut buffer = written(7);
            buffer[index] ^= 1 << 9;
            assert!(check(&buffer, 7).is_err(), "word {index}");
        }
    }

    #[test]
    fn an_earlier_launch_does_not_pass_for_this_one() {
        assert!(matches!(check(&written(7), 8), Err(Problem::WrongValues { .. })));
        assert_eq!(check(&poisoned(), 7), Err(Problem::NothingWritten));
    }
}
