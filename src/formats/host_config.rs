//! The limits in a toolkit's `crt/host_config.h`. The tests are read and not the
//! `#error` texts, some of which are stale.

/// The number after `test` in each `#if` that has it.
fn limits<'a>(header: &'a str, test: &'a str) -> impl Iterator<Item = u32> + 'a {
    header.lines().filter(|line| line.starts_with("#if")).filter_map(move |line| {
        let rest = line.split_once(test)?.1.trim_start();
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}

pub fn newest_gcc(header: &str) -> Option<u32> {
    limits(header, "#if __GNUC__ >").next()
}

/// Tests for particular platforms come first, and the general one last.
pub fn newest_clang(header: &str) -> Option<u32> {
    limits(header, "__clang_major__ >=").last()?.checked_sub(1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tests_count_and_not_the_messages() {
        let header = "#if __GNUC__ > 12\n#error gcc versions later than 11\n\
                      #if (__clang_major__ >= 21) && defined(X)\n#if (__clang_major__ >= 17) || (__clang_major__ < 3)\n";
        assert_eq!((super::newest_gcc(header), super::newest_clang(header)), (Some(12), Some(16)));
        assert_eq!(super::newest_gcc("#if __GNUC__ >= 4\n"), None);
    }
}
