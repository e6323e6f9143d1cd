//! The target column: its classes, its gaps, and the columns that cannot be one.

use super::*;

#[test]
fn labels_come_back_as_uploaded() {
    for classes in [
        ["false", "true"],
        ["-1", "1"],
        ["01", "02"],
        ["9", "10"],
        ["0.0", "1.0"],
        ["0.0e+00", "1.0e+00"],
        ["no", "None"],
    ] {
        let read = labelled(&file_of("class", [classes[1], classes[0], classes[1], classes[1]]), "class").unwrap();
        assert_eq!((read.classes, read.labels), (classes.map(String::from).to_vec(), vec![1, 0, 1, 1]));
    }
}

#[test]
fn spellings_of_one_class_are_merged_with_a_note() {
    let read = labelled(&file_of("class", ["Yes", "yes", " yes", "no"]), "class").unwrap();
    assert_eq!((read.classes, read.labels), (vec!["no".to_owned(), "yes".to_owned()], vec![1, 1, 1, 0]));
    assert_mentions(&read.notes[0], &["`Yes`", "`yes`"]);
}

#[test]
fn a_row_with_no_label_is_left_out_and_counted() {
    let read = labelled("x,y\n1,a\n2,\n3,b\n4,NA\n5,a\n", "y").unwrap();
    assert_eq!((read.table.rows(), read.labels), (3, vec![0, 1, 0]));
    assert_eq!(*read.table.columns()[0].values(), Values::Numbers(vec![1.0, 3.0, 5.0]));
    assert_mentions(&read.notes[0], &["2 rows", "`y`"]);
}

#[test]
fn a_column_that_holds_no_classes_is_refused_as_a_target() {
    let limits = Limits { max_classes: 5, ..Limits::default() };
    for (target, cells, cause) in [
        ("outcom", [0, 1].repeat(20), "nearest name is `outcome`"),
        ("outcome", vec![7; 40], "only one value"),
        ("outcome", (0..40).map(|row| row * 3).collect(), "nearly every row"),
        ("outcome", (0..40).map(|row| row % 6).collect(), "--max-classes"),
    ] {
        let file = file_of("outcome", cells);
        assert_mentions(&read(&file).check_target(target, &limits).unwrap_err().to_string(), &[cause]);
        let training =
            read_labelled(Source::Bytes(file.as_bytes()), &ReadOptions::default(), &limits, target, &BTreeMap::new());
        assert_mentions(&training.unwrap_err().to_string(), &[cause]);
    }
}
