//! The errors in the driver's own log (`CUDA_LOG_FILE`) and in compute-sanitizer's.

use crate::facts::Reported;

const MOST_KEPT: usize = 50;

fn fold(reports: &mut Vec<Reported>, report: Reported) {
    let is_same = |it: &&mut Reported| {
        (&it.message, &it.call, &it.kernel, &it.place)
            == (&report.message, &report.call, &report.kernel, &report.place)
    };
    if let Some(earlier) = reports.iter_mut().find(is_same) {
        earlier.count += 1;
    } else if reports.len() < MOST_KEPT {
        reports.push(Reported { count: 1, ..report });
    }
}

/// An explanation, if there is one, comes on the line before `Returning 1 (NAME) from CALL`.
pub fn driver_log(text: &str) -> Vec<Reported> {
    let mut reports = Vec::new();
    let mut explanation = "";
    for (_, message) in text.lines().filter_map(|line| line.split_once("[CUDA][E] ")) {
        let returned = message.strip_prefix("Returning ").and_then(|rest| {
            Some((rest.rsplit_once(" from ")?.1.trim().to_owned(), rest.split(' ').next()?.parse().ok()?))
        });
        match returned {
            None => explanation = message,
            call => fold(
                &mut reports,
                Reported { message: std::mem::take(&mut explanation).to_owned(), call, ..Default::default() },
            ),
        }
    }
    reports
}

/// `None` unless the log has the summary that shows the program was really checked.
pub fn sanitizer_log(text: &str) -> Option<Vec<Reported>> {
    let lines: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("=========")).collect();
    let mut reports = Vec::new();
    for block in lines.chunk_by(|_, next| next.starts_with("  ")) {
        let heading = block[0].trim();
        let details = || block[1..].iter().map(|line| line.trim());
        // `name(int *)+0x80 in file.cu:6`, or `Host Frame: main in file.cu:33 [0xa0be] in program`.
        let place_in = |line: &str| {
            line.split(" in ")
                .skip(1)
                .filter_map(|it| it.split(' ').next())
                .find(|it| it.contains(':'))
                .map(str::to_owned)
        };
        if let Some(rest) = heading.strip_prefix("Program hit ") {
            let code = rest.split_once("(error ").and_then(|(_, it)| it.split(')').next()?.parse().ok());
            let call = rest.rsplit(' ').next().map(|it| it.trim_end_matches('.').to_owned());
            let place =
                details().filter(|line| line.starts_with("Host Frame")).filter_map(place_in).next_back();
            let message = rest.split('"').nth(1).unwrap_or(rest).to_owned();
            fold(&mut reports, Reported { message, call: call.zip(code), place, ..Default::default() });
        } else if let Some(at) = details().find_map(|line| line.strip_prefix("at ")) {
            let kernel = at.split("+0x").next().and_then(|it| it.split(" in ").next()).map(str::to_owned);
            let details = details().filter(|line| {
                ["by thread", "and is", "Access", "Address"].iter().any(|it| line.starts_with(it))
            });
            let details = details.map(str::to_owned).collect();
            fold(
                &mut reports,
                Reported {
                    message: heading.to_owned(),
                    kernel,
                    place: place_in(at),
                    details,
                    ..Default::default()
                },
            );
        }
    }
    let was_checked = lines.iter().any(|line| line.contains("ERROR SUMMARY"))
        && !lines.iter().any(|line| line.contains("Device not supported"));
    was_checked.then_some(reports)
}
