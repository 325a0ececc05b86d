use super::*;

fn check(source: &str, expected: &str) {
    let shown = parse(source).marked_up(|span, _| {
        let name = match &span.style {
            Style::CodeBlock(language) => format!("pre {language}"),
            Style::Link(url) => url.clone(),
            style => format!("{style:?}").to_lowercase(),
        };
        (format!("«{name}:"), "»".into())
    });
    assert_eq!(shown, expected);
}

#[test]
fn styles_become_spans() {
    check(
        "# Hi\n\n**a _b_** ~~c~~ `d` [e](https://e.org)",
        "«bold:Hi»\n\n«bold:a «italic:b»» «strike:c» «code:d» «https://e.org:e»",
    );
    check("```rust\nfn a() {}\n```\nafter", "«pre rust:fn a() {}»\n\nafter");
    check("> a\n>\n> > b", "«quote:a\n\nb»");
    check("3. a\n   - [x] b\n     more\n7. c", "3. a\n   ◦ ☑ b\n      more\n7. c");
    check("see README.md.", "see «code:README.md».");
}

#[test]
fn raw_marks_survive() {
    for raw in [
        "a < b && c_d_e > f",
        "2*3*4 and 2**3**4",
        "src/*.c or lib/*.c",
        "__init__ takes ~5 to ~6",
        "<div>x</div>",
        "#",
    ] {
        check(raw, raw);
    }
}

#[test]
fn code_paths_and_patterns_in_prose_stay_as_written() {
    for raw in [
        r#"d[k](x) and handlers[name]("arg")"#,
        r"\\server\share\.config C:\Users\me\_cache ^\d+\.\d+\(x\)$",
        "**/node_modules/**",
        ">= 5 items",
        "* * * * * /bin/job",
        "src/\n  a/\n    b.txt",
        "https://e.org/~bob/notes.md https://e.org/_util.py",
    ] {
        check(raw, raw);
    }
    check(r"snake\_case [app](http://localhost:3000)", "snake_case app (http://localhost:3000)");
    check("- old\n+ new", "• old\n\n+ new");
}

#[test]
fn what_markdown_would_drop_is_kept() {
    check("[a](tg://x) ![](https://i.org/p)", "a (tg://x) «https://i.org/p:https://i.org/p»");
    check("&#128272; Allow?", "🔒 Allow?");
    check("[1]: https://unused.org", "[1]: https://unused.org");
    check("a|b\n-|-\n1|2|extra", "a|b\n-|-\n1|2|extra");
}

#[test]
fn formulas_arrive_unchanged_and_prices_stay_text() {
    for raw in [
        r"$\{2, 3\}$ and $a_1 * b_1 * c$, or \(x_1 < y_1\)",
        "$$\n\\begin{matrix} 2 & 3 \\\\ 5 & 7 \\end{matrix}\n$$\n\n$$\na\n=\nb\n- c\n$$",
        "\\[\n\\frac{ä}{b} \\, \\%\n\\]",
    ] {
        check(raw, raw);
    }
    check("**$5** or *$7*, **$HOME** or $PATH", "«bold:$5» or «italic:$7», «bold:$HOME» or $PATH");
    check(r"**$x_1$** `$a*b$` \[not math\]", "«bold:$x_1$» «code:$a*b$» [not math]");
}

#[test]
fn styles_need_no_space_in_chinese_and_japanese() {
    check("**注意：**这是*“重点”*啊", "«bold:注意：»这是«italic:“重点”»啊");
    check("これは**「大事」**です。**50%**の**的**。", "これは«bold:「大事」»です。«bold:50%»の«bold:的»。");
    check("请用**`ls`**命令", "请用«bold:«code:ls»»命令");
}

#[test]
fn a_link_keeps_its_address_around_code() {
    check("[`a.rs`](https://e.org/a)", "«https://e.org/a:a.rs»");
}

#[test]
fn tables_fit_a_phone() {
    check("Name|n\n-|-\n语言|1", "«pre :Name  n\n────  ─\n语言  1»");
    check(
        "Tool|What it is good for\n-|-\nripgrep|Searching many files very quickly\nfd|Finding",
        "«bold:Tool: ripgrep»\nWhat it is good for: Searching many files very quickly\n\n«bold:Tool: fd»\nWhat it is good for: Finding",
    );
}
