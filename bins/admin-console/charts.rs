//! Bar charts, as SVG.

use askama::Template;

pub struct Bar {
    pub label: String,
    /// In words, for a pointer and a screen reader.
    pub about: String,
    pub value: f64,
    /// The part of the value that went wrong.
    pub failed: f64,
}

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    pub title: &'static str,
    pub total: String,
    pub bars: Vec<Bar>,
}

impl Chart {
    /// As a percentage of the tallest bar.
    fn height(&self, value: &f64) -> f64 {
        let most = self.bars.iter().map(|bar| bar.value).fold(f64::MIN_POSITIVE, f64::max);
        (1000.0 * value / most).round() / 10.0
    }
}
