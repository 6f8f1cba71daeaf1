//! Properties of the tokenizer on generated files.

use geosieve_ags::{Group, tokenize};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const WIDTH: usize = 4;
const HEADERS: [&str; 2] = [
    "\"GROUP\",\"LNMC\"\n\"HEADING\",\"LNMC_A\",\"LNMC_B\",\"LNMC_C\"\n",
    "\"**CLSS\"\n\"*HOLE_ID\",\"*CLSS_A\",\"*CLSS_B\",\"*CLSS_C\"\n",
];

/// Returns a record's line. `DATA` is the descriptor in AGS4, and the name of a hole in AGS3.
fn format_record(fields: &[String]) -> String {
    let quoted: Vec<String> = fields.iter().map(|field| format!("\"{}\"", field.replace('"', "\"\""))).collect();
    format!("\"DATA\",{}\n", quoted.join(","))
}

fn list_records(group: &Group) -> Vec<(u32, Vec<String>)> {
    let get_fields = |index| (1..WIDTH).map(|field_index| group.get_text(index, field_index).to_owned()).collect();
    (0..group.get_record_count()).map(|index| (group.get_line(index, 0), get_fields(index))).collect()
}

fn generate_records(field_pattern: &'static str) -> impl Strategy<Value = Vec<Vec<String>>> {
    prop::collection::vec(prop::collection::vec(field_pattern, WIDTH - 1), 1..8)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn escaped_fields_are_recovered(version in 0..2usize, records in generate_records("[a1é\",*<]{0,6}")) {
        let text = HEADERS[version].to_owned() + &records.iter().map(|each| format_record(each)).collect::<String>();
        let groups = tokenize(&text, &|_| true);
        prop_assert_eq!(list_records(&groups[0]), (3..).zip(records).collect::<Vec<_>>());
        prop_assert!(groups[0].damaged_lines.is_empty());
    }

    #[test]
    fn a_deleted_span_affects_only_its_line(
        version in 0..2usize,
        records in generate_records("[a-z0-9]{1,4}"),
        position: prop::sample::Index,
        start: prop::sample::Index,
        length in 1..12usize,
    ) {
        let mut lines: Vec<String> = records.iter().map(|each| format_record(each)).collect();
        let position = position.index(lines.len());
        let line_length = lines[position].len() - 1;
        let start = start.index(line_length);
        lines[position].replace_range(start..line_length.min(start + length), "");
        let text = HEADERS[version].to_owned() + &lines.concat();
        let damaged_line = position as u32 + 3;

        let group = &tokenize(&text, &|_| true)[0];
        let is_intact = |(line, _): &(u32, Vec<String>)| *line != damaged_line;
        let (intact, damaged): (Vec<_>, Vec<_>) = list_records(group).into_iter().partition(is_intact);
        prop_assert_eq!(intact, (3..).zip(records).filter(is_intact).collect::<Vec<_>>());
        prop_assert_eq!(damaged.len() + group.damaged_lines.len(), 1);

        let skipped = &tokenize(&text, &|_| false)[0];
        prop_assert_eq!(&skipped.damaged_lines, &group.damaged_lines);
        prop_assert_eq!(skipped.skipped_count + skipped.get_record_count(), group.get_record_count());
    }

    #[test]
    fn every_record_of_arbitrary_text_has_a_field_for_each_heading(
        version in 0..2usize,
        body in r#"("|,|\n| |é|DATA|<CONT>|<UNITS>|HEADING|\*A_|",")*"#,
    ) {
        for group in tokenize(&(HEADERS[version].to_owned() + &body), &|_| true) {
            for index in 0..group.get_record_count() {
                let fields = (0..group.headings.len()).map(|field_index| group.get_text(index, field_index));
                prop_assert!(fields.map(str::len).sum::<usize>() <= body.len());
            }
        }
    }
}
