//! Line plots as SVG. Names of lines stay out of it: the page shows them as a legend.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::prelude::*;

use super::table::grouped;

const SIZE_PIXELS: (u32, u32) = (560, 320);
const INK: RGBColor = RGBColor(0x4b, 0x55, 0x63);
const GRID: RGBColor = RGBColor(0xe5, 0xe7, 0xeb);
const SHADE: RGBColor = RGBColor(0xf1, 0xf3, 0xf5);
/// Okabe and Ito's, which stay distinct for the colour-blind.
const COLOURS: [u32; 7] = [0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000];
/// A line of no more points than this shows each.
const MARKED_POINTS_MAX: usize = 30;
/// Beyond these, a value from a file is not a measurement.
const PLOTTED_VALUES: Range<f64> = 1e-9..1e15;

/// The colour of the line at `index`, as 0xRRGGBB.
pub fn colour(index: usize) -> u32 {
    COLOURS[index % COLOURS.len()]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// From zero.
    Linear,
    Log,
    /// Of percentiles, each given as the `n` of "the slowest one in `n`".
    Tail,
}

pub struct Line {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

pub struct Plot {
    pub title: String,
    pub x: (Scale, &'static str),
    pub y: (Scale, &'static str),
    pub lines: Vec<Line>,
    /// A stretch of the x axis to shade, and what it is.
    pub shaded: Option<(Range<f64>, &'static str)>,
}

impl Plot {
    /// `None` if there is nothing to draw.
    pub fn svg(&self) -> Option<String> {
        let fits = |scale, value| PLOTTED_VALUES.contains(&value) || (scale == Scale::Linear && value == 0.0);
        let drawable = |line: &Line| {
            line.points.iter().copied().filter(|(x, y)| fits(self.x.0, *x) && fits(self.y.0, *y)).collect()
        };
        let lines: Vec<Vec<_>> = self.lines.iter().map(drawable).collect();
        let x = Axis::around(self.x.0, lines.iter().flatten().map(|point| point.0))?;
        let y = Axis::around(self.y.0, lines.iter().flatten().map(|point| point.1))?;
        let mut svg = String::new();
        self.draw(&mut svg, x, y, lines).expect("drawing into a string succeeds");
        Some(svg)
    }

    fn draw(
        &self,
        svg: &mut String,
        x: Axis,
        y: Axis,
        lines: Vec<Vec<(f64, f64)>>,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let area = SVGBackend::with_string(svg, SIZE_PIXELS).into_drawing_area();
        let (across, up) = (x.range(), y.range());
        let mut builder = ChartBuilder::on(&area);
        builder.margin_top(10).margin_right(28).x_label_area_size(44).y_label_area_size(68);
        let mut chart = builder.build_cartesian_2d(x, y)?;
        if let Some((stretch, _)) = &self.shaded {
            let corners = [(stretch.start.max(across.start), up.end), (stretch.end.min(across.end), up.start)];
            chart.draw_series([Rectangle::new(corners, SHADE.filled())])?;
        }
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(INK.mix(0.5))
            .label_style(("sans-serif", 15).into_font().color(&INK))
            .x_desc(self.x.1)
            .y_desc(self.y.1)
            .x_label_formatter(&|value| label(self.x.0, *value))
            .y_label_formatter(&|value| label(self.y.0, *value))
            .draw()?;
        for (index, points) in lines.into_iter().enumerate() {
            let [_, red, green, blue] = colour(index).to_be_bytes();
            let colour = RGBColor(red, green, blue);
            if points.len() <= MARKED_POINTS_MAX && self.x.0 != Scale::Tail {
                chart.draw_series(points.iter().map(|point| Circle::new(*point, 3, colour.filled())))?;
            }
            chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
        }
        Ok(area.present()?)
    }
}

fn label(scale: Scale, value: f64) -> String {
    let plain = |value: f64| ((value * 1e9).round() / 1e9).to_string();
    match scale {
        Scale::Tail => format!("{}%", plain(100.0 - 100.0 / value)),
        _ if value >= 1e6 => format!("{}M", plain(value / 1e6)),
        _ if value >= 1e4 => format!("{}k", plain(value / 1e3)),
        _ if value >= 1e3 => grouped(value.round() as u64),
        _ => plain(value),
    }
}

/// Runs from its first tick to its last, and has at least two.
struct Axis {
    scale: Scale,
    ticks: Vec<f64>,
}

impl Axis {
    fn around(scale: Scale, values: impl Iterator<Item = f64>) -> Option<Self> {
        let (low, high) = values.map(|value| (value, value)).reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))?;
        let round_numbers = |digits: &'static [f64]| {
            (-12..=16).flat_map(move |power| digits.iter().map(move |digit| digit * 10_f64.powi(power)))
        };
        let ticks = if scale == Scale::Linear {
            let high = if high > 0.0 { high } else { 1.0 };
            let step = round_numbers(&[1.0, 2.0, 5.0]).find(|step| step * 7.0 >= high)?;
            (0..=(high / step).ceil() as u32).map(|index| f64::from(index) * step).collect()
        } else {
            let is_narrow = scale == Scale::Log && high / low < 300.0;
            let all: Vec<_> = round_numbers(if is_narrow { &[1.0, 2.0, 5.0] } else { &[1.0] }).collect();
            let first = all.partition_point(|tick| *tick <= low) - 1;
            all[first..=all.partition_point(|tick| *tick < high * (1.0 - 1e-9)).max(first + 1)].to_vec()
        };
        Some(Self { scale, ticks })
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first_pixel, last_pixel): (i32, i32)) -> i32 {
        let Range { start, end } = self.range();
        let share = if self.scale == Scale::Linear { value / end } else { (value / start).ln() / (end / start).ln() };
        first_pixel + (share.clamp(0.0, 1.0) * f64::from(last_pixel - first_pixel)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.ticks[0]..self.ticks[self.ticks.len() - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: Scale, values: &[f64]) -> String {
        let axis = Axis::around(scale, values.iter().copied()).unwrap();
        axis.ticks.iter().map(|tick| label(scale, *tick)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn axes_end_on_round_numbers_even_around_one_value() {
        assert_eq!(labels(Scale::Tail, &[1.0, 5000.0]), "0% 90% 99% 99.9% 99.99%");
        assert_eq!(labels(Scale::Log, &[0.3, 4.0]), "0.2 0.5 1 2 5");
        assert_eq!(labels(Scale::Log, &[1.0]), "1 2");
        assert_eq!(labels(Scale::Linear, &[17_000.0]), "0 5,000 10k 15k 20k");
    }
}
