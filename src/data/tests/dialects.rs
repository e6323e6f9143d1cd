//! One table saved in many ways, and where its header is.

use rand::RngExt;

use super::*;
use crate::compute::Seed;

const CLEAN: &str =
    "age,dose,city,y\n31,1.5,Zürich,yes\n47,,\"Köln, Süd\",no\n52,1200.25,Zürich,no\n28,-3,Genève,yes\n";

#[test]
fn a_file_as_people_save_it_reads_like_the_clean_one() {
    let separated = |delimiter: &str| CLEAN.replace(", S", "@").replace(',', delimiter).replace('@', ", S");
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{FEFF}{CLEAN}").encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let texts = [
        ("byte-order mark", format!("\u{FEFF}{CLEAN}")),
        ("CRLF", CLEAN.replace('\n', "\r\n")),
        ("CR", CLEAN.replace('\n', "\r")),
        ("no last line end", CLEAN.trim_end().to_owned()),
        ("tabs", separated("\t")),
        ("bars", separated("|")),
        ("decimal commas", separated(";").replace("1200.25", "1.200,25").replace("1.5", "1,5")),
        ("sep line", format!("sep=;\n{}", separated(";"))),
        ("padding", separated(",  ")),
        ("trailing separators", CLEAN.replace('\n', ",,\n")),
        ("empty rows", CLEAN.replace("yes\n", "yes\n\n  \n,,,\n")),
        ("title", format!("Winter report\n\nExported,2024-01-31\n{CLEAN}")),
        ("padded title", format!("Winter report,,,\n,,,\n{CLEAN}")),
        ("comments", format!("# made by hand; do not edit\n{CLEAN}")),
        ("units", CLEAN.replacen('\n', "\nyears,mg,,\n", 1)),
        ("joined files", CLEAN.replace("28,", "age,dose,city,y\n28,")),
        ("totals", format!("{CLEAN}Total,1198.75,,\n")),
        ("decomposed accents", CLEAN.replace("52,1200.25,Zü", "52,1200.25,Zu\u{308}")),
    ];
    let bytes = [
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("Windows-1252", encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned()),
        ("gzip", gzip(CLEAN.as_bytes())),
    ];
    let clean = read(CLEAN);
    assert_eq!(json!(clean.preview[1]), json!([47, null, "Köln, Süd", "no"]));
    for (name, file) in texts.map(|(name, text)| (name, text.into_bytes())).into_iter().chain(bytes) {
        let mut saved = read_with(file, json!({})).unwrap_or_else(|error| panic!("{name}: {error}"));
        saved.preview = serde_json::from_str(&json!(saved.preview).to_string().replace("u\u{308}", "ü")).unwrap();
        assert_eq!((names(&saved), &saved.preview), (names(&clean), &clean.preview), "{name}");
        assert_eq!(saved.columns[2].distinct, 3, "{name}");
    }
}

#[test]
fn an_encoding_is_found_when_the_first_accent_comes_late() {
    let text = format!("city,y\n{}Zürich,b\nZürich,b\n", "Bern,a\n".repeat(60_000));
    assert_eq!(read(encoding_rs::WINDOWS_1252.encode(&text).0).columns[0].top_levels[1].level, "Zürich");
}

#[test]
fn legacy_encodings_are_told_apart() {
    use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
    for (encoding, name) in [
        (WINDOWS_1252, "£"),
        (WINDOWS_1252, "temp (°C)"),
        (WINDOWS_1251, "возраст пациента"),
        (SHIFT_JIS, "患者さんの年齢"),
        (GBK, "患者的年龄和性别"),
    ] {
        let text = format!("{name},y\n{}", format!("{name} 1,2\n").repeat(5));
        assert_eq!(names(&read(encoding.encode(&text).0))[0], name);
    }
    assert_eq!(names(&read_with(b"\xB5g,y\n1,2\n", json!({"encoding": "latin1"})).unwrap())[0], "µg");
}

#[test]
fn separators_inside_cells_do_not_change_the_dialect() {
    assert_eq!(names(&read(file_of("remark", ["one\nand; two\nand; three"; 9]))), ["remark", "y"]);
    assert_eq!(
        names(&read(format!("dose, mg;kg;y\n{}", "1,5;70,25;0\n2;81,5;1\n".repeat(9)))),
        ["dose, mg", "kg", "y"]
    );
    assert_eq!(read("size,y\n3\" pipe,1\n4\" pipe,2\n").preview[1][0], "4\" pipe");
}

#[test]
fn column_names_come_back_untouched() {
    let profile = read("a:b,\"dose, mg\",x[0],возраст\n1,2,3,4\n");
    assert_eq!(names(&profile), ["a:b", "dose, mg", "x[0]", "возраст"]);
    assert_eq!(names(&read("[id],[x]\n1,2\n")), ["[id]", "[x]"]);
}

#[test]
fn a_header_is_told_from_data() {
    let classes = "0.5,0.25,a\n0.1,0.75,b\n".repeat(5);
    for (file, first_name, rows) in [
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.1,2.9,other\n".to_owned(), "column_1", 3),
        ("1,?,2\n3,4,4\n5,6,2\n".to_owned(), "column_1", 3),
        ("1,,\n3,4,4\n5,6,2\n".to_owned(), "column_1", 3),
        ("p,x,s\ne,x,s\np,b,y\n".to_owned(), "column_1", 3),
        ("1.5  2 a\n 3.5 4 b\n 2.5 1 a\n".to_owned(), "column_1", 3),
        ("colour,shape\nred,round\nblue,flat\n".to_owned(), "colour", 2),
        (format!("0,1,2\n{}", classes.replace('a', "1").replace('b', "0")), "0", 10),
        (format!("2019,2020,class\n{classes}"), "2019", 10),
    ] {
        let profile = read(&file);
        assert_eq!((names(&profile)[0], profile.rows), (first_name, rows), "{file}");
    }
    assert_eq!(names(&read_with("7,3\n1,2\n", json!({"header": true})).unwrap()), ["7", "3"]);
    assert_eq!(read_with("a,b\n1,2\n", json!({"header": false})).unwrap().rows, 2);
}

#[test]
fn an_unnamed_index_is_an_identifier() {
    for file in [",x,y\n0,5,a\n1,3,b\n2,5,a\n", "\"x\",\"y\"\n\"1\",5,a\n\"2\",3,b\n\"3\",5,a\n"] {
        let profile = read(file);
        assert_eq!((names(&profile), profile.columns[0].kind), (vec!["column_1", "x", "y"], Kind::Identifier));
    }
}

#[test]
fn a_remark_beside_the_table_is_not_its_header() {
    let profile = read("colour,shape,\nred,round,\nblue,flat,check this\nred,flat,\nred,round,\n");
    assert_eq!((names(&profile), profile.rows), (vec!["colour", "shape", "column_3"], 4));
}

#[test]
fn a_last_row_of_the_level_total_is_data() {
    assert_eq!(read("surgery,age,y\nPartial,61,good\nPartial,70,poor\nTotal,66,good\n").rows, 3);
}

#[test]
fn a_damaged_file_is_refused_with_its_cause() {
    assert_mentions(&refusal("a,a,y\n1,2,3\n"), &["`a`", "repeated"]);
    assert_mentions(&refusal("a,b,y\r\n1,2,3\r\n\r\n4,5\r\n6,7,8\r\n"), &["line 4", "2 cells", "has 3"]);
    assert_mentions(&refusal("a,b\n1,2\n3,4\n5,x,7\n8,9\n"), &["line 4", "3 cells"]);
    assert_mentions(&refusal("a,b\nx,y,z\nq,r,s\n"), &["line 2"]);
    assert_mentions(&refusal("a,y\n1,x\n2,\"z\n3,x\n"), &["line 3", "never closed"]);
    assert_mentions(&refusal("text\ty\n\"so\t1\nit\t0\n\"goes\t1\n"), &["line 2", "never closed"]);
    assert_mentions(&refusal(" \n"), &["empty"]);
    assert_mentions(&refusal("a,y\n"), &["no rows"]);
    assert_mentions(&refusal(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01"), &["binary"]);
    let zipped = gzip(CLEAN.as_bytes());
    assert_mentions(&refusal(&zipped[..zipped.len() - 12]), &["gzip"]);
}

#[test]
fn blocks_read_on_many_threads_agree_with_the_csv_crate() {
    let mut random = Seed(1).generator();
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    writer.write_record(["x", "y"]).unwrap();
    // Read from the middle, these cells look like rows.
    let labels = ["plain", "1,a\n2,b\n3,\"c", &"7,d\r\n".repeat(40), "\"\"quoted"].map(|label| label.trim().to_owned());
    let rows: Vec<(u32, usize)> =
        (0..120_000).map(|_| (random.random_range(0..1000), random.random_range(0..4))).collect();
    rows.iter().for_each(|&(x, label)| writer.write_record([&x.to_string(), &labels[label]]).unwrap());
    let file = String::from_utf8(writer.into_inner().unwrap()).unwrap();
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let read = pool.install(|| labelled(&file, "y")).unwrap();
        assert!(*read.table.columns()[0].values() == Values::Numbers(rows.iter().map(|row| row.0.into()).collect()));
        assert!(
            read.labels.iter().map(|&label| &read.classes[label as usize]).eq(rows.iter().map(|row| &labels[row.1]))
        );
        let line = format!("line {} ", file.lines().count() + 1);
        assert_mentions(&pool.install(|| refusal(format!("{file}1,2,3\r\n"))), &[&line]);
    }
}
