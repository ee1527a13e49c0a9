//! An HTML page that needs no other file. All text that it is given is escaped.

use super::plot::{Plot, colour};
use super::table::Table;

const STYLE: &str = include_str!("report.css");

pub struct Page(String);

impl Page {
    pub fn new(title: &str) -> Self {
        let title = escaped(title);
        Self(format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title} - firn-loadgen</title>\n<style>\n{STYLE}</style>\n<h1>{title}</h1>\n"
        ))
    }

    pub fn heading(&mut self, text: &str) {
        self.0 += &format!("<h2>{}</h2>\n", escaped(text));
    }

    pub fn notes(&mut self, notes: &[String]) {
        self.0.extend(notes.iter().map(|note| format!("<p>{}</p>\n", escaped(note))));
    }

    pub fn warnings(&mut self, warnings: &[String]) {
        self.0.extend(warnings.iter().map(|warning| format!("<p class=\"warning\">{}</p>\n", escaped(warning))));
    }

    pub fn table(&mut self, table: &Table) {
        self.0 += "<div class=\"table\"><table>\n";
        for (index, row) in table.rows.iter().enumerate() {
            let tag = if index == 0 { "th" } else { "td" };
            let cell = |(column, text): (usize, &String)| {
                let class = if column < table.word_columns { " class=\"word\"" } else { "" };
                format!("<{tag}{class}>{}</{tag}>", escaped(text))
            };
            self.0 += &format!("<tr>{}</tr>\n", row.iter().enumerate().map(cell).collect::<String>());
        }
        self.0 += "</table></div>\n";
    }

    pub fn plots(&mut self, plots: impl IntoIterator<Item = Plot>) {
        self.0 += "<div class=\"plots\">\n";
        for plot in plots {
            let Some(svg) = plot.svg() else { continue };
            self.0 += &format!("<figure><figcaption><b>{}</b>", escaped(&plot.title));
            for (index, line) in plot.lines.iter().enumerate().filter(|(_, line)| !line.points.is_empty()) {
                self.0 +=
                    &format!("<span><i style=\"background:#{:06x}\"></i>{}</span>", colour(index), escaped(&line.name));
            }
            if let Some((_, meaning)) = plot.shaded {
                self.0 += &format!("<span><i class=\"shade\"></i>{meaning}</span>");
            }
            self.0 += &format!("</figcaption>\n{svg}</figure>\n");
        }
        self.0 += "</div>\n";
    }

    /// Text that is shown on request.
    pub fn listing(&mut self, summary: &str, text: &str) {
        self.0 += &format!("<details><summary>{}</summary><pre>{}</pre></details>\n", escaped(summary), escaped(text));
    }

    pub fn finish(self) -> String {
        self.0 + "</html>\n"
    }
}

/// For the content of an element. No text goes into an attribute.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
