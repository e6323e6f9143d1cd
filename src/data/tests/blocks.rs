//! A file read in blocks gives what it gives when read whole, and kept columns come back as they were written.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TRAINING: &str = "dose,grade,day,y\n1.5,b,31/01/2024,no\n20.25,c,01/02/2024,yes\n3,b,05/03/2024,no\n";

/// Each row's values, the notes, and each row's kept cells.
type Outcome = std::result::Result<(Vec<Vec<String>>, Vec<String>, Vec<Vec<String>>), String>;

fn schema() -> Schema {
    let table = labelled(TRAINING, "y").unwrap().table;
    table.schema(table.columns())
}

pub fn rows_of(table: &Table) -> impl Iterator<Item = Vec<String>> {
    let shown = |column: &Column, row: usize| match column.values() {
        Values::Numbers(values) | Values::Moments(values) => values[row].to_string(),
        Values::Levels(codes) => codes[row].to_string(),
        Values::Texts { codes, texts } => texts.get(codes[row] as usize).cloned().unwrap_or_default(),
        Values::Unread => String::new(),
    };
    (0..table.rows()).map(move |row| table.columns().iter().map(|column| shown(column, row)).collect())
}

fn whole(source: Source, schema: &Schema) -> Outcome {
    let table =
        read_as(source, &ReadOptions::default(), &Limits::default(), schema).map_err(|error| error.to_string())?;
    Ok((rows_of(&table).collect(), table.notes().to_vec(), Vec::new()))
}

fn in_blocks(source: Source, schema: &Schema, keep: &str, block_rows: usize) -> Outcome {
    let (options, limits, keep) = (ReadOptions::default(), Limits::default(), Keep::new(&[keep]));
    let blocks =
        Blocks::read(source, &options, &limits, schema, &keep, block_rows).map_err(|error| error.to_string())?;
    let (mut rows, mut kept) = (Vec::new(), Vec::new());
    let visited = blocks.each(|block| {
        assert!(block.table.rows() <= block_rows);
        rows.extend(rows_of(&block.table));
        let cells = |row| block.kept(row).map(String::from).collect::<Vec<_>>();
        kept.extend((0..block.table.rows()).map(cells).filter(|cells| !cells.is_empty()));
        Ok::<_, ()>(())
    });
    visited.unwrap().unwrap();
    Ok((rows, blocks.notes().to_vec(), kept))
}

#[track_caller]
fn assert_same(file: &[u8], block_rows: usize) -> Outcome {
    let expected = whole(Source::Bytes(file), &schema());
    let found = in_blocks(Source::Bytes(file), &schema(), "", block_rows);
    assert!(found == expected, "{:?} and {:?}", found.map(|read| read.1), expected.map(|read| read.1));
    expected
}

/// Draws from a few of `cells`, so that some files are consistent and others are not.
fn column_of(cells: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    prop::sample::subsequence(cells, 1..4).prop_flat_map(|few| prop::collection::vec(prop::sample::select(few), 24))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn values_notes_and_errors_do_not_depend_on_the_blocks(
        doses in column_of(&["1.234", "1,234", "2.5", "2,5", "7", "", "NA", "n/a", "high", "12%", "1e39", "1.234,5"]),
        grades in column_of(&["b", "C", "z", "?", "", "q"]),
        days in column_of(&["01/02/2024", "13/02/2024", "02/13/2024", "01.02.2024", "2024-02-01", "", "soon", "7"]),
        delimiter in prop::sample::select(&[",", ";", "\t"][..]),
        block_rows in 1usize..9,
    ) {
        let mut file = ["dose", "grade", "day"].join(delimiter) + "\n";
        for ((dose, grade), day) in doses.iter().zip(grades).zip(days) {
            file += &format!("\"{dose}\"{delimiter}{grade}{delimiter}{day}\n");
        }
        let _ = assert_same(file.as_bytes(), block_rows);
    }
}

#[test]
fn the_end_of_a_long_file_decides_how_its_start_is_read() {
    let wide = "x".repeat(500);
    let start = format!("dose;grade;day;note\n{}", format!("1.234;b;01/02/2024;{wide}\n").repeat(10_000));
    let commas = format!("{start}{}", "2,5;z;2024-02-01;\n".repeat(300));
    let (rows, notes, _) = assert_same(format!("{commas}Total;;;\n;;;\n").as_bytes(), 1000).unwrap();
    assert_eq!((rows.len(), rows[0][0].as_str()), (10_300, "1234"));
    assert_mentions(&notes.join(" "), &["totals", "300 cells", "1 empty row"]);

    let (_, notes, _) = assert_same(format!("{commas}high;b;;\n").as_bytes(), 1000).unwrap();
    assert_mentions(&notes.join(" "), &["`high` in row 10301"]);
    assert_mentions(&assert_same(format!("{commas}1;b;02/13/2024;\n").as_bytes(), 1000).unwrap_err(), &["date_order"]);
    assert_mentions(&assert_same(format!("{commas}1;b;;;5\n").as_bytes(), 1000).unwrap_err(), &["line 10302"]);
}

#[test]
fn long_json_and_arff_are_read_as_they_are_whole() {
    let row = |row: usize| match row {
        0 => r#"{"dose": 1, "id": "007", "day": "2024-02-01"}"#.to_owned(),
        _ => format!(r#"{{"dose": -{row}.5e-1, "grade": "c", "id": "é{row}", "more": {{"x": [1]}}}}"#),
    };
    let rows: Vec<String> = (0..20_000).map(row).collect();
    let array = format!("[{}]", rows.join(" ,\n"));
    for file in [rows.join("\n"), array.clone(), format!("{{ \"rows\": {array} }}\n")] {
        assert_eq!(assert_same(file.as_bytes(), 777).unwrap().0.len(), 20_000);
        let kept = in_blocks(Source::Bytes(file.as_bytes()), &schema(), "id,dose", 777).unwrap().2;
        assert!(kept[0] == ["007", "1"] && kept[19_999] == ["é19999", "-19999.5e-1"]);
        let cut = in_blocks(Source::Bytes(&file.as_bytes()[..file.len() - 10]), &schema(), "", 777);
        assert_mentions(&cut.unwrap_err(), &["JSON", "row 20000"]);
    }
    for end in ["", ",]", "] 1", " {}]"] {
        let file = format!("{}{end}", array.trim_end_matches(']'));
        assert_mentions(&in_blocks(Source::Bytes(file.as_bytes()), &schema(), "", 777).unwrap_err(), &["JSON"]);
    }
    assert_mentions(&assert_same(rows[1..].join("\n").as_bytes(), 777).unwrap_err(), &["lacks", "`day`"]);

    let header = "@relation r\n@attribute dose real\n@attribute grade {b,c}\n@attribute day date\n@data\n";
    let arff = format!("{header}{}", "1.234,b,2024-02-01\n?,c,?\n".repeat(20_000));
    assert_eq!(assert_same(arff.as_bytes(), 777).unwrap().0.len(), 40_000);
}

#[test]
fn parquet_is_read_across_row_groups_from_its_file() {
    use parquet::data_type::Int64Type;
    let fields = parquet::schema::parser::parse_message_type("message m { required int64 id; required int64 dose; }");
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer =
        parquet::file::writer::SerializedFileWriter::new(file.as_file(), fields.unwrap().into(), Default::default())
            .unwrap();
    for rows in [0..5000, 5000..5001, 5001..12_000] {
        let mut group = writer.next_row_group().unwrap();
        for first in [1 << 60, 0] {
            let values: Vec<i64> = rows.clone().map(|row| first + row).collect();
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<Int64Type>().write_batch(&values, None, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    writer.close().unwrap();
    let table = labelled(TRAINING, "y").unwrap().table;
    let (rows, _, kept) =
        in_blocks(Source::Path(file.path()), &table.schema(&table.columns()[..1]), "id", 1000).unwrap();
    assert!(rows.into_iter().eq((0..12_000).map(|row| [row.to_string()])));
    assert!(kept.into_iter().eq((0..12_000).map(|row| [((1i64 << 60) + row).to_string()])));
}

#[test]
fn kept_cells_are_as_written_and_change_nothing_else() {
    let file = "\"id, old\",dose,grade,day,site\n 007 ,1.50,B,,NA\n1e3,0.12345678901234567890,c,,\"a\nb\"\n,2,b,,\nTotal,3,,,all\n";
    let source = Source::Bytes(file.as_bytes());
    for block_rows in [1, 100] {
        let (rows, notes, kept) = in_blocks(source, &schema(), "site,dose,\"id, old\",site", block_rows).unwrap();
        assert_eq!(kept, [["NA", "1.50", " 007 "], ["a\nb", "0.12345678901234567890", "1e3"], ["", "2", ""]]);
        assert_eq!(Ok((rows, notes, Vec::new())), whole(source, &schema()));
    }
    assert_mentions(&in_blocks(source, &schema(), "Site", 1).unwrap_err(), &["`Site`", "nearest", "`site`"]);
    let json = Source::Bytes(br#"{"dose": 1, "grade": "b", "day": null}"#);
    assert_mentions(&in_blocks(json, &schema(), "site", 1).unwrap_err(), &["no column `site`"]);
}

#[test]
fn a_file_that_changes_between_its_readings_is_an_error() {
    let (file, schema) = (tempfile::NamedTempFile::new().unwrap(), schema());
    std::fs::write(&file, TRAINING).unwrap();
    let (options, limits, keep) = (ReadOptions::default(), Limits::default(), Keep::default());
    let blocks = Blocks::read(Source::Path(file.path()), &options, &limits, &schema, &keep, 1).unwrap();
    std::fs::write(&file, TRAINING.replace("3,b,05/03/2024,no\n", "")).unwrap();
    assert_mentions(&blocks.each(|_| Ok::<_, ()>(())).unwrap_err().to_string(), &["changed"]);
}
