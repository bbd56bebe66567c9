use super::*;

const HOSTILE: &str = "<img src=x> [a](https://b.c) \\input{x} \u{1b}[2J | `";

fn document(words: &str) -> Document {
    let item = Item {
        tone: Tone::Bad,
        status: "fault".into(),
        name: words.into(),
        detail: words.into(),
        link: Some(format!("javascript:{words}")),
    };
    let rows = (0..20).map(|number| Row::of([format!("row{number}"), words.into()]));
    let brief = Section::new("brief", words)
        .level(Level::Brief)
        .paragraph(Text::from(words).with_detail("small print"))
        .table(Table::new(&["Name", words], rows));
    Document {
        summary: Summary {
            title: words.into(),
            outcome: words.into(),
            limit: words.into(),
            attention: vec![item],
            ..Summary::default()
        },
        sections: vec![
            brief,
            Section::new("verbose", "Rows").paragraph("for the curious"),
            Section::new("page", "Set-up")
                .level(Level::Page)
                .paragraph("on the page"),
        ],
    }
}

fn terminal(document: &Document, level: Level) -> String {
    let terminal = Terminal {
        width: Terminal::WIDEST,
        level,
        has_colour: false,
    };
    terminal.document(document)
}

#[test]
fn each_level_shows_more_than_the_one_before() {
    let document = document("words");
    let marks = [
        "row0",
        "row19",
        "small print",
        "for the curious",
        "on the page",
    ];
    let shown = |text: String| marks.map(|mark| text.contains(mark));
    assert_eq!(
        shown(terminal(&document, Level::Brief)),
        [true, false, false, false, false]
    );
    assert_eq!(
        shown(terminal(&document, Level::Verbose)),
        [true, true, true, true, false]
    );
    assert_eq!(shown(document.html()), [true; 5]);
}

#[test]
fn no_line_of_the_terminal_is_too_wide() {
    for words in ["several words ".repeat(40), "x".repeat(400)] {
        let text = terminal(&document(&words), Level::Verbose);
        let widest = text.lines().map(|line| line.chars().count()).max();
        assert!(widest <= Some(Terminal::WIDEST.into()), "{text}");
    }
}

#[test]
fn text_stays_text_in_every_format() {
    let document = document(HOSTILE);
    assert!(!terminal(&document, Level::Verbose).contains('\u{1b}'));
    let html = document.html();
    assert!(!html.contains("<img") && !html.contains("href=\"javascript:"));
    assert!(!document.latex().contains("\\input"));
    let markdown = document.markdown();
    assert!(
        markdown.starts_with("# `<img` `src=x>` `[a](https://b.c)` `\\input{x}`"),
        "{markdown}"
    );
}
