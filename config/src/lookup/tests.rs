use rrsi_model::time::Time;

use super::*;

const CLEAN: &str = "tool,limit_ms,share,frozen,day,until,code\n\
                     \"a, b\",9000,0.5,true,2026-09-21,2026-09-21T14:13:20Z,007\n\
                     c,,1,false,2026-03-04,2026-09-22T00:00:00Z,12\n";

fn column(cells: &str) -> Result<Column, String> {
    Lookup::parse(&format!("value\tother\n{cells}")).map(|mut lookup| lookup.0.remove(0).1)
}

#[test]
fn columns_get_the_type_that_all_their_cells_fit() {
    let seconds = |times: [i64; 2]| times.map(|time| Some(Time::from_seconds(time))).to_vec();
    let texts = |texts: [&str; 2]| Column::Texts(texts.map(|text| Some(text.to_owned())).to_vec());
    assert_eq!(
        Vec::from_iter(Lookup::parse(CLEAN).unwrap().0.into_iter().map(|(_, column)| column)),
        [
            texts(["a, b", "c"]),
            Column::Integers(vec![Some(9000), None]),
            Column::Numbers(vec![Some(0.5), Some(1.0)]),
            Column::Flags(vec![Some(true), Some(false)]),
            Column::Days(seconds([1_789_948_800, 1_772_582_400])),
            Column::Times(seconds([1_790_000_000, 1_790_035_200])),
            texts(["007", "12"]),
        ]
    );
    for pair in [["1h", "24h"], ["NA", "EU"], ["123", "acme"], ["1.2.26", "10.0.0.1"], ["plan 1", "plan 2"]] {
        assert_eq!(column(&pair.join("\n")), Ok(texts(pair)));
    }
    assert_eq!(Lookup::parse("Cap:Text\n5 GB\n9 000\n").unwrap().0, [("cap".into(), texts(["5 GB", "9 000"]))]);
}

#[test]
fn a_spreadsheets_copy_reads_the_same() {
    let saved = "sep=;\r\nTool;Limit MS; Share;FROZEN;day;until;code;;\r\n;;;;;;;;\r\n\
                 a, b; 9000\u{a0};０．５;TRUE;21.09.2026;2026-09-21 14:13:20;007;;\r\n\r\n\
                 c;n/a;1;FALSE;04.03.2026;2026-09-22;12";
    for csv in [saved.to_owned(), saved.replace("\r\n", "\r"), saved.replace(';', "\t"), saved.replace(';', "|")] {
        assert_eq!(Lookup::parse(&csv), Lookup::parse(CLEAN));
    }
}

#[test]
fn dates_are_read_in_any_spelling_that_has_one_meaning() {
    for cells in [
        "2026/9/21\n2026/3/4",
        "21/09/2026\n04/03/2026",
        "9/21/2026\n3/4/2026",
        "21 Sep 2026\n4-MARCH-2026",
        "Sep 21, 2026\n2026.03.04",
    ] {
        assert_eq!(column(cells), column("2026-09-21\n2026-03-04"), "{cells}");
    }
    for cell in ["9/21/2026 2:30 PM", "21.09.2026, 14:30", "2026-09-21T16:30:00+02:00", "2026-09-21 14:30:00 UTC"] {
        assert_eq!(column(cell), Ok(Column::Times(vec![Some(Time::from_seconds(1_790_001_000))])), "{cell}");
    }
}

#[test]
fn what_is_in_doubt_is_refused_with_the_place() {
    for (csv, expected) in [
        ("Limits\n\ntool,ms\na,1\n", "line 3 has more cells"),
        ("a;ms\nb;9.000\n", "line 2: `9.000` could be two numbers"),
        ("a,ms\r\rb,1\rc,\"1,200.50\"\r", "line 4: `1,200.50` could be two numbers"),
        ("a,A\n1,2\n", "column 2"),
        ("a,b\n\"x,1\ny,2\n", "line 2: a quote is never closed"),
        ("day\n01/02/2026\n03/03/2026", "line 2: `01/02/2026` could have the day or the month first"),
        ("day\n21/09/2026\n09/22/2026", "line 2: `21/09/2026` could have"),
        ("day\n2026-02-28\n2026-02-30", "line 3: `2026-02-30` is not a date"),
        ("day\n9/21/26", "line 2: `9/21/26` is not a date"),
        ("start_date,ms\n46286,46286", "line 2: `46286` looks like a spreadsheet's number"),
        ("share\n1\n2\ninf", "line 4: `inf`"),
        ("cap\n$5.00\n7", "line 2: `$5.00` is not a plain number"),
        ("ms\n9000 ms\n300 ms", "line 2: `9000 ms` is not a plain number"),
        ("share\n1\n#DIV/0!", "line 3: `#DIV/0!`"),
        ("share\n1\n2\nabout 3", "line 4: `about 3`"),
        ("tool,limit\n,ms\na,1\n", "line 2 looks like units"),
        ("tool,limit\na,1\nb,2\nTotal,3", "line 4 is a total"),
        ("ms\n4000\n20000\nunlimited", "line 4: `unlimited` is not a plain number"),
        ("ms:integer\n4000\n0.5", "line 3: `0.5` is not a whole number, in the column `ms:integer`"),
        ("day:date\nsoon", "line 2: `soon` is not a date"),
        ("", "the first line must name the columns"),
    ] {
        let problem = Lookup::parse(csv).expect_err(csv);
        assert!(problem.starts_with(expected), "{csv:?}: {problem}");
    }
}

#[test]
fn the_usual_spellings_of_null_leave_a_column_its_type() {
    for null in ["\\N", "NULL", "None", "nil", "NaN", "<NA>", "(null)", "#N/A", "—"] {
        assert_eq!(column(&format!("4000\n{null}")), Ok(Column::Integers(vec![Some(4000), None])), "{null}");
    }
    let texts = Column::Texts(vec![Some("none".into()), None, None, Some("gold".into())]);
    assert_eq!(column("none\n\\N\nNULL\ngold"), Ok(texts));
}

#[test]
fn declared_types_and_labels_are_not_inferred() {
    let csv = "tenant,release,n:Integer,x: number,on:boolean,raw:text,day:time\n1001,4.10,007,1,t,\\N,2026-09-21\n";
    let text = |text: &str| Column::Texts(vec![Some(text.into())]);
    let expected = [
        ("tenant", text("1001")),
        ("release", text("4.10")),
        ("n", Column::Integers(vec![Some(7)])),
        ("x", Column::Numbers(vec![Some(1.0)])),
        ("on", Column::Flags(vec![Some(true)])),
        ("raw", text("\\N")),
        ("day", Column::Times(vec![Some(Time::from_seconds(1_789_948_800))])),
    ];
    assert_eq!(Lookup::parse(csv).unwrap().0, expected.map(|(name, column)| (name.to_owned(), column)));
}
